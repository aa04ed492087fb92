package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
)

// evenTokens allows half of the first 64 tokens, once ready says so.
type evenTokens struct{ ready *bool }

func (c evenTokens) Ready() bool                    { return *c.ready }
func (evenTokens) Allowed() ([]uint64, bool, error) { return []uint64{0x5555555555555555}, false, nil }
func (c evenTokens) After(int32) sample.Constraint  { return c }

func TestASlowConstraintDelaysOnlyItsOwnSequence(t *testing.T) {
	for name, slow := range map[string]Request{
		"greedy":          {Prompt: prompt(5, 0)},
		"beams":           {Prompt: prompt(5, 0), Sampling: sample.Options{Decoding: codecs.Decoding{NumBeams: 3}}},
		"encoder-decoder": {Prompt: prompt(1, 0), Source: prompt(5, 0)},
	} {
		t.Run(name, func(t *testing.T) {
			ready := false
			slow.Sampling.MaxNewTokens, slow.Sampling.Constraint = 10, evenTokens{&ready}
			options := roomyOptions()
			options.MaxSource, options.DraftTokens = 16, 8
			b := newBatch(newFake(options), options)
			constrained, neighbour := b.add(slow), b.add(Request{Prompt: prompt(3, 1), Sampling: upTo(5)})
			for range 8 {
				b.step()
			}
			assert.Empty(t, constrained.backlog)
			assert.Len(t, neighbour.backlog, 5)

			for range 30 {
				ready = !ready
				b.step()
			}
			want := continuation(slow)
			require.Len(t, constrained.backlog, len(want))
			for i, event := range constrained.backlog {
				assert.Equal(t, want[i], event.Token)
				assert.Zero(t, event.Token%2)
			}
		})
	}
}

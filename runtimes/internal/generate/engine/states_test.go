package engine

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
)

// fakeStates has, in each slot, every token that was read into it.
type fakeStates [][]int32

func (s *fakeStates) Resize(slots int) error {
	resized := make(fakeStates, slots)
	copy(resized, *s)
	*s = resized
	return nil
}

func (s *fakeStates) Copy(copies []kv.Copy) error {
	for _, c := range copies {
		(*s)[c.To] = (*s)[c.From]
	}
	return nil
}

func (s *fakeStates) update(row Row) {
	if s == nil {
		return
	}
	if row.Past == 0 {
		(*s)[row.StateSlot] = nil
	}
	(*s)[row.StateSlot] = slices.Concat((*s)[row.StateSlot], row.Tokens)
}

// recurrentOptions have blocks of 10 tokens, and a state that costs three of them.
func recurrentOptions(prefixTokens int) Options {
	options := roomyOptions()
	options.StateBytes, options.PrefixTokens, options.PrefillTokens, options.DraftTokens = 25, prefixTokens, 64, 8
	return options
}

// finishRightly runs the jobs to their ends, checks their texts, and returns how many tokens each sequence was spared.
func (b *batch) finishRightly(t *testing.T, jobs ...*Job) (reused []int) {
	for b.step() {
	}
	for _, job := range jobs {
		require.NoError(t, context.Cause(job.ctx))
		texts := make([][]int32, len(job.sequences))
		for _, event := range job.backlog {
			texts[event.Output] = append(texts[event.Output], event.Token)
		}
		for i, s := range job.sequences {
			require.Equal(t, continuation(s.Request), texts[i])
			reused = append(reused, s.reused)
		}
	}
	return reused
}

func asking(parts ...[]int32) Request {
	return Request{Prompt: slices.Concat(parts...), Sampling: upTo(12)}
}

func TestAConversationGoesOnFromItsLastSnapshot(t *testing.T) {
	options := recurrentOptions(1000)
	b := newBatch(newFake(options), options)
	first := prompt(103, 0)
	assert.Equal(t, []int{0}, b.finishRightly(t, b.add(asking(first))))
	// The template writes the first turn's last tokens otherwise.
	second := slices.Concat(first[:98], prompt(60, 50))
	assert.Equal(t, []int{90}, b.finishRightly(t, b.add(asking(second))))
	assert.Equal(t, []int{140}, b.finishRightly(t, b.add(asking(second, prompt(30, 7)))))
	assert.Zero(t, b.counts.DraftTokens)
	assert.Equal(t, 3, b.states.Kept(), "one for each turn")

	stranger := asking(second)
	stranger.Owner.Caller = "another"
	assert.Equal(t, []int{0}, b.finishRightly(t, b.add(stranger)))
}

func TestALongPromptHasASnapshotWhereItsKeptBlocksEnd(t *testing.T) {
	options := recurrentOptions(100)
	b := newBatch(newFake(options), options)
	b.finishRightly(t, b.add(asking(prompt(300, 0))))
	assert.Equal(t, []int{100}, b.finishRightly(t, b.add(asking(prompt(320, 0)))))
}

func TestASnapshotIsTakenWherePromptsPart(t *testing.T) {
	options := recurrentOptions(1000)
	b := newBatch(newFake(options), options)
	var reused []int
	for question := range int32(3) {
		reused = append(reused, b.finishRightly(t, b.add(asking(prompt(55, 0), prompt(40, question))))...)
	}
	assert.Equal(t, []int{0, 0, 50}, reused)
}

func TestOneCallReadsWhatItsPromptsShareOnce(t *testing.T) {
	options := recurrentOptions(0)
	b := newBatch(newFake(options), options)
	same := asking(prompt(205, 0))
	assert.Equal(t, []int{0, 200, 200}, b.finishRightly(t, b.add(same, same, same)))
	assert.Equal(t, []int{0, 30}, b.finishRightly(t, b.add(asking(prompt(35, 0), prompt(9, 1)), asking(prompt(35, 0), prompt(9, 2)))))
	assert.Zero(t, b.snapshot().Cache.PrefixBytes)
}

func TestSnapshotsTakeNoMoreThanTheKeptBlocksMay(t *testing.T) {
	options := recurrentOptions(200)
	b := newBatch(newFake(options), options)
	for first := range int32(20) {
		b.finishRightly(t, b.add(asking(prompt(20, first))))
	}
	assert.Equal(t, 200/30, b.states.Kept())
	assert.Equal(t, options.CacheBytes(0), b.snapshot().Cache.PrefixBytes)
}

func TestTheLongestRequestFitsBesideItsState(t *testing.T) {
	options := recurrentOptions(100)
	options.MaxTokens, options.Budget = 200, memory.New(200)
	options = options.Affordable()
	require.Equal(t, 170, options.MaxContext)
	b := newBatch(newFake(options), options)
	search := Request{Prompt: prompt(20, 3), Sampling: sample.Options{MaxNewTokens: 9, Decoding: codecs.Decoding{NumBeams: 4}}}
	b.finishRightly(t, b.add(asking(prompt(40, 1))), b.add(search), b.add(asking(prompt(158, 0))))
	search.Sampling.MaxNewTokens = 11
	assert.False(t, options.CanHold(&search))
}

func TestAFailedRunEndsOnlyTheSequenceToBlame(t *testing.T) {
	options := recurrentOptions(0)
	model := newFake(options)
	b := newBatch(model, options)
	first, second := b.add(asking(prompt(5, 0))), b.add(asking(prompt(7, 1)))
	b.step()
	b.step()
	poisoned := b.add(asking(prompt(3, 2), []int32{poison}))
	b.finishRightly(t, first, second)
	require.EqualError(t, context.Cause(poisoned.ctx), "poisoned")
	assert.Equal(t, []string{"[5 7]", "[1 1]", "[1 1 4]", "[7]", "[9]", "[4]", "[1 1]"}, model.runs[:7])
}

func TestASlowConstraintNeverHasATokenReadTwice(t *testing.T) {
	for _, beams := range []int{1, 3} {
		for _, onDevice := range []bool{false, true} {
			options, ready := recurrentOptions(0), false
			b := newBatch(newFake(options), options)
			if onDevice {
				b, _ = accelerated(options)
			}
			slow := asking(prompt(5, 0))
			slow.Sampling.NumBeams, slow.Sampling.Constraint = beams, evenTokens{&ready}
			constrained, neighbour := b.add(slow), b.add(asking(prompt(3, 1)))
			for range 14 {
				b.step()
			}
			assert.Empty(t, constrained.backlog)
			assert.Len(t, neighbour.backlog, 12)
			for step := range 10 {
				ready = step%3 != 0
				b.step()
			}
			ready = true
			b.finishRightly(t, constrained, neighbour)
		}
	}
}

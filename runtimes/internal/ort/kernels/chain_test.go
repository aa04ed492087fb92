package kernels_test

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	v2 "github.com/ortserve/ortserve/v2"
)

const chainWidth = 160

// layers has values that stay in a chain, one that outlives it, and one that nothing reads.
func layers(b *graph.Builder) {
	r := newRandom()
	norm := graph.Norm{Weight: r.tensor(1, chainWidth), Epsilon: 0.01}
	h := b.Input("x", b.Float, "rows", chainWidth)
	x := b.Norm(h, norm)
	for layer := range 6 {
		if x = b.Linear(x, r.linear(chainWidth, 3*chainWidth)); layer == 3 {
			x = graph.Tanh(b, x)
		}
		h, x = b.AddNorm(h, b.Linear(x, r.linear(3*chainWidth, chainWidth)), norm)
	}
	b.Output("y", x, b.Float, "rows", chainWidth)
}

func (s subject) written() *onnxpb.Model {
	data, err := os.ReadFile(filepath.Join(s.dir, graph.ModelFile))
	require.NoError(s, err)
	var model onnxpb.Model
	require.NoError(s, proto.Unmarshal(data, &model))
	return &model
}

func TestAChainGivesWhatItsOperatorsDo(t *testing.T) {
	compare(t, "", 1e-4, func(s subject) (y []float32) {
		session := s.open(layers)
		if s.target.Kernels {
			require.Len(s, s.written().Graph.Node, 3)
		}
		for _, rows := range []int{1, 300, 2} {
			y = append(y, s.apply(session, newRandom().floats(rows*chainWidth, 1), chainWidth)...)
		}
		return y
	})
}

func TestAChainIsTheSameOnAnyThreadsAndBesideOtherRuns(t *testing.T) {
	x := newRandom().floats(9*chainWidth, 1)
	var want []float32
	for _, threads := range []int{1, 2, 7} {
		s := newSubject(t, true, 0)
		s.options.Threads = threads
		session := s.open(layers)
		if want == nil {
			want = s.apply(session, x, chainWidth)
		}
		var callers sync.WaitGroup
		for rows := 1; rows <= 9; rows += 4 {
			callers.Go(func() {
				for range 10 {
					assert.Equal(t, want[:rows*chainWidth], s.apply(session, x[:rows*chainWidth], chainWidth))
				}
			})
		}
		callers.Wait()
	}
}

func TestAMalformedChainFails(t *testing.T) {
	for _, c := range []struct {
		attribute string
		value     any
		want      string
	}{
		{"steps", int64(0), "no steps"},
		{"steps", int64(99), ".operator"},
		{"steps", int64(1), "writes one of its outputs"},
		{"0.operator", "Chain", "no such operator"},
		{"0.reads", []int64{1 << 20}, "no such value"},
		{"0.reads", []int64{0, -1, 1, -1, 0}, "buffer is not large enough"},
		{"0.reads", []int64{-1}, "c->inputs[i].rank"},
		{"0.reads", []int64{0, 40, 1}, "c->inputs[i].rank"},
		{"0.writes", []int64{0}, "in use"},
		{"0.writes", []int64{40, 40}, "in use"},
		{"0.writes", []int64{-1}, "needs"},
	} {
		t.Run(fmt.Sprint(c.attribute, c.value), func(t *testing.T) {
			s := newSubject(t, true, 0)
			s.write("", layers)
			model := s.written()
			for _, attribute := range model.Graph.Node[0].Attribute {
				if attribute.GetName() != c.attribute {
					continue
				}
				switch value := c.value.(type) {
				case int64:
					attribute.I = &value
				case string:
					attribute.S = []byte(value)
				case []int64:
					attribute.Ints = value
				}
			}
			data, err := proto.Marshal(model)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(s.dir, graph.ModelFile), data, 0o666))
			session, err := ort.Open(filepath.Join(s.dir, graph.ModelFile), s.options)
			if err == nil {
				defer session.Close()
				_, err = session.Run(t.Context(), []v2.Tensor{v2.NewTensor("x", []int64{1, chainWidth}, make([]float32, chainWidth))}, []string{"y"})
			}
			require.ErrorContains(t, err, c.want)
		})
	}
}

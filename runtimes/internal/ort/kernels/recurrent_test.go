package kernels_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/generate/decoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// recurrentModel is layers that each read the same few features of a token, so
// that its products cost little. Its logits are the last layer's result.
type recurrentModel struct {
	graph.StateShape
	keyHeads int
}

func deltaNets(layers, taps, keyHeads, heads, keySize, valueSize int) recurrentModel {
	channels := 2*keyHeads*keySize + heads*valueSize
	return recurrentModel{graph.StateShape{Layers: layers, Channels: channels, Taps: taps, Heads: heads, KeySize: keySize, ValueSize: valueSize}, keyHeads}
}

func gatedConvolutions(layers, taps, channels int) recurrentModel {
	return recurrentModel{StateShape: graph.StateShape{Layers: layers, Channels: channels, Taps: taps}}
}

func (m recurrentModel) layer(d *graph.Decoder, r random, x graph.Value, features int) graph.Value {
	convolution := graph.Convolution{Weight: r.tensor(0.5, m.Channels, 1, m.Taps), Bias: r.tensor(0.5, m.Channels)}
	if m.Heads == 0 {
		return d.GatedConvolution(d.Linear(x, r.linear(features, 3*m.Channels)), convolution)
	}
	// The heads range from remembering all to forgetting all.
	scales := weights.Computed(func(head int) float32 { return float32(head*3 - 5) }, m.Heads)
	return d.DeltaNet(x, graph.DeltaNet{
		Joined: r.linear(features, m.Channels), Convolution: convolution, KeyHeads: m.keyHeads,
		Rate: r.linear(features, m.Heads), Decay: r.linear(features, m.Heads), LogDecayScale: scales, DecayBias: r.tensor(1, m.Heads),
		Norm: graph.Norm{Weight: r.tensor(1, m.ValueSize), Epsilon: 0.01}, Gate: r.linear(features, m.Heads*m.ValueSize),
	})
}

// open gives each row a block and a slot, which go backwards.
func (m recurrentModel) open(t testing.TB, ours bool, threads, count, context int) (*decoder.Decoder, []engine.Row) {
	const features = 4
	_, err := ort.Start(t.Context(), orttest.Source(t), "cpu")
	require.NoError(t, err)
	shape := graph.DecoderShape{Layers: 1, KVHeads: 1, HeadSize: features, Vocabulary: m.Channels, Context: context, State: m.StateShape}
	if m.Heads > 0 {
		shape.Vocabulary = m.Heads * m.ValueSize
	}
	target, dir, r := graph.Target{Float: onnxpb.DataType_FLOAT, Kernels: ours}, t.TempDir(), newRandom()
	require.NoError(t, graph.Write(t.Context(), dir, target, func(b *graph.Builder) {
		d := graph.NewDecoder(b, shape)
		x := d.Attend(graph.Attention{Query: d.Rows(d.Constant(r.tensor(1, vocabulary, 3*features)), d.Tokens), Heads: 1, Scale: 1, Window: 1})
		var y graph.Value
		for range m.Layers {
			y = m.layer(d, r, x, features)
		}
		d.Logits(d.Narrow(y))
	}))
	d, err := decoder.Open(dir, shape, target, ort.SessionOptions{Threads: threads, Kernels: ours})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	rows, blocks := make([]engine.Row, count), int32(0)
	for i := range rows {
		for rows[i].StateSlot = int32(count - 1 - i); len(rows[i].Blocks)*decoder.BlockSize(shape, target) < context; blocks++ {
			rows[i].Blocks = append(rows[i].Blocks, blocks)
		}
	}
	require.NoError(t, errors.Join(d.Resize(int(blocks)), d.States().Resize(count)))
	return d, rows
}

// results are those of two sequences of 70 tokens. Each step has the count that each reads.
func (m recurrentModel) results(t *testing.T, ours bool, threads int, steps ...[2]int) []float32 {
	const length = 70
	d, rows := m.open(t, ours, threads, 2, length)
	tokens, results := newRandom().tokens(2*length), make([][]float32, 2)
	for _, counts := range steps {
		for i, count := range counts {
			rows[i].Past += len(rows[i].Tokens)
			rows[i].Tokens, rows[i].Wanted = tokens[i*length+rows[i].Past:][:count], count
		}
		logits, err := d.Run(rows)
		require.NoError(t, err)
		first := len(logits) / (counts[0] + counts[1]) * counts[0]
		results[0], results[1] = append(results[0], logits[:first]...), append(results[1], logits[first:]...)
	}
	return slices.Concat(results...)
}

var recurrentModels = []recurrentModel{
	gatedConvolutions(1, 3, 5), gatedConvolutions(2, graph.MostTaps, 300),
	deltaNets(1, 2, 1, 1, 3, 5), deltaNets(2, 4, 2, 4, 19, 43), deltaNets(1, 4, 1, 3, 128, 128),
}

func TestRecurrentLayers(t *testing.T) {
	for _, m := range recurrentModels {
		compare(t, fmt.Sprint(m), 1e-4, func(s subject) []float32 { return m.results(s.T, s.target.Kernels, 2, [2]int{69, 1}, [2]int{1, 69}) })
	}
}

func TestAStateIsTheSameWhereverItsTokensAreCut(t *testing.T) {
	for _, m := range recurrentModels {
		eachInstructionSet(t, fmt.Sprint(m), func(t *testing.T) {
			want := m.results(t, true, 1, slices.Repeat([][2]int{{1, 1}}, 70)...)
			require.True(t, slices.Equal(want, m.results(t, true, 2, [2]int{70, 70})))
			require.True(t, slices.Equal(want, m.results(t, true, 2, [2]int{2, 33}, [2]int{1, 5}, [2]int{67, 32})))
		})
	}
}

func TestMalformedRecurrentNodesFailTheRun(t *testing.T) {
	convolution := []v2.Tensor{zeros(3, 8), zeros(2, 2, 8), indices(0, 3), indices(1), zeros(3, 8), zeros(8)}
	deltaRule := []v2.Tensor{zeros(3, 16), zeros(2, 2, 4, 32), indices(0, 3), indices(1), zeros(3, 8), zeros(3, 4), zeros(2), zeros(2), zeros(4)}
	s := newSubject(t, true, 0)
	refused := func(op string, sound []v2.Tensor, input int, spoiled v2.Tensor, want string) {
		inputs := slices.Clone(sound)
		inputs[input] = spoiled
		require.ErrorContains(t, node{op, map[string]int64{"heads": 1}, inputs}.run(s), want)
	}
	for op, sound := range map[string][]v2.Tensor{"Convolution": convolution, "DeltaRule": deltaRule} {
		refused(op, sound, 0, sound[0], "== state->data")
		refused(op, sound, 0, zeros(3, 9), "x->shape[1] ==")
		refused(op, sound, 1, v2.Tensor{}, "state->rank")
		refused(op, sound, 2, indices(0, 4), "== x->shape[0]")
		refused(op, sound, 2, indices(0, 1, 3), "starts->elements")
		refused(op, sound, 3, indices(2), "< state->shape[0]")
		refused(op, sound, 3, indices(-1), "slots[i] >= 0")
	}
	refused("Convolution", convolution, 1, zeros(2, graph.MostTaps, 8), "most_taps")
	refused("Convolution", convolution, 4, zeros(2, 8), "weights->elements")
	refused("Convolution", convolution, 5, zeros(7), "bias->elements")
	refused("DeltaRule", deltaRule, 1, zeros(2, 2, 4, 4), "matrix_columns")
	for input, name := range map[int]string{4: "gates", 5: "steps", 6: "decay_scales", 7: "decay_biases"} {
		refused("DeltaRule", deltaRule, input, zeros(1), name+"->elements")
	}
}

// BenchmarkRecurrentLayers runs all those of a model on GOMAXPROCS threads. Decoding is limited by the state's GB/s.
func BenchmarkRecurrentLayers(b *testing.B) {
	for _, model := range []struct {
		name string
		recurrentModel
	}{{"Qwen3.5-0.8B", deltaNets(18, 4, 16, 16, 128, 128)}, {"LFM2-350M", gatedConvolutions(10, 3, 1024)}} {
		for _, step := range []struct{ rows, tokens int }{{1, 1}, {16, 1}, {1, 256}} {
			b.Run(fmt.Sprintf("%s/rows=%d/tokens=%d", model.name, step.rows, step.tokens), func(b *testing.B) {
				d, rows := model.open(b, true, runtime.GOMAXPROCS(0), step.rows, 1+step.tokens)
				run := func(past, count int) {
					for i := range rows {
						rows[i].Past, rows[i].Tokens, rows[i].Wanted = past, make([]int32, count), 1
					}
					_, err := d.Run(rows)
					require.NoError(b, err)
				}
				run(0, 1)
				for b.Loop() {
					run(1, step.tokens)
				}
				bytes := decoder.StateBytes(graph.DecoderShape{State: model.StateShape}, graph.Target{Kernels: true})
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*step.rows*step.tokens), "µs/token")
				b.ReportMetric(float64(bytes)*float64(b.N*step.rows)/float64(b.Elapsed().Nanoseconds()), "GB/s")
			})
		}
	}
}

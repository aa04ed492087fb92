package kernels_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/decoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/kernels"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// Each test builds one graph with ONNX Runtime's operators and one with ours,
// in sizes that leave a part of every panel, tile, block and vector over.

const vocabulary = 75

type random struct{ *rand.Rand }

func newRandom() random { return random{rand.New(rand.NewPCG(1, 2))} }

func (r random) floats(count int, scale float64) (values []float32) {
	for range count {
		values = append(values, float32(r.NormFloat64()*scale))
	}
	return values
}

func (r random) tensor(scale float64, shape ...int) weights.Tensor {
	values := r.floats(weights.Len(weights.Computed(nil, shape...)), scale)
	return weights.Computed(func(i int) float32 { return values[i] }, shape...)
}

func (r random) linear(inputs, outputs int) graph.Linear {
	return graph.Linear{Weight: r.tensor(1/math.Sqrt(float64(inputs)), outputs, inputs), Bias: r.tensor(1, outputs)}
}

func (r random) tokens(count int) (tokens []int32) {
	for range count {
		tokens = append(tokens, r.Int32N(vocabulary))
	}
	return tokens
}

// subject is a graph to build and run, with one set of operators or the other.
type subject struct {
	*testing.T
	target  graph.Target
	options ort.SessionOptions
	dir     string
}

func (s subject) write(dir string, forward func(*graph.Builder)) {
	require.NoError(s, graph.Write(s.Context(), filepath.Join(s.dir, dir), s.target, forward))
}

func (s subject) open(forward func(*graph.Builder)) *ort.Session {
	s.write("", forward)
	session, err := ort.Open(filepath.Join(s.dir, graph.ModelFile), s.options)
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, session.Close()) })
	return session
}

func (s subject) apply(session *ort.Session, x []float32, width int) []float32 {
	results, err := session.Run(s.Context(), []v2.Tensor{v2.NewTensor("x", []int64{int64(len(x) / width), int64(width)}, x)}, []string{"y"})
	require.NoError(s, err)
	y, err := v2.Values[float32](results[0])
	require.NoError(s, err)
	return y
}

func newSubject(t *testing.T, ours bool, bits int) subject {
	_, err := ort.Start(t.Context(), orttest.Source(t), "cpu")
	require.NoError(t, err)
	target := graph.Target{Float: onnxpb.DataType_FLOAT, Bits: bits, Kernels: ours}
	return subject{t, target, ort.SessionOptions{Threads: 2, Kernels: ours}, t.TempDir()}
}

func eachInstructionSet(t *testing.T, name string, test func(*testing.T)) {
	for _, set := range slices.Backward(kernels.InstructionSets()) {
		kernels.Use(set)
		t.Run(name+"/"+set, test)
	}
}

func compare(t *testing.T, name string, tolerance float64, run func(subject) []float32) {
	want := run(newSubject(t, false, 0))
	require.NotEmpty(t, want)
	eachInstructionSet(t, name, func(t *testing.T) {
		got := run(newSubject(t, true, 0))
		require.Len(t, got, len(want))
		for i := range want {
			require.InDelta(t, want[i], got[i], tolerance, "value %d of %d", i, len(want))
		}
	})
}

func (s subject) openLayer(inputs, outputs int) *ort.Session {
	return s.open(func(b *graph.Builder) {
		b.Output("y", b.Linear(b.Input("x", b.Float, "rows", inputs), newRandom().linear(inputs, outputs)), b.Float, "rows", outputs)
	})
}

func TestProducts(t *testing.T) {
	for _, size := range [][2]int{{1, 1}, {33, 64}, {192, 33}, {450, 100}} {
		compare(t, fmt.Sprint(size), 1e-5, func(s subject) (y []float32) {
			session, r := s.openLayer(size[0], size[1]), newRandom()
			for _, rows := range []int{1, 2, 3, 4, 5, 6, 7, 8, 17, 257} {
				y = append(y, s.apply(session, r.floats(rows*size[0], 1), size[0])...)
			}
			return y
		})
	}
}

func TestGatedProducts(t *testing.T) {
	const inputs = 200
	for outputs, activation := range map[int]string{32: "silu", 37: "silu", 53: "silu", 48: "gelu_pytorch_tanh", 40: "gelu"} {
		unit, err := graph.GatedUnitNamed(activation)
		require.NoError(t, err)
		compare(t, fmt.Sprint(outputs), 1e-4, func(s subject) []float32 {
			r := newRandom()
			return s.apply(s.open(func(b *graph.Builder) {
				y := unit(b, b.Input("x", b.Float, "rows", inputs), r.linear(inputs, outputs), r.linear(inputs, outputs))
				b.Output("y", y, b.Float, "rows", outputs)
			}), r.floats(20*inputs, 4), inputs)
		})
	}
}

func TestARowIsTheSameInAnyCompany(t *testing.T) {
	const inputs, outputs, rows = 200, 40, 19
	for _, bits := range []int{0, 8, 4} {
		eachInstructionSet(t, fmt.Sprint(bits), func(t *testing.T) {
			s := newSubject(t, true, bits)
			session, x := s.openLayer(inputs, outputs), newRandom().floats(rows*inputs, 1)
			x[3], x[2*inputs-1] = float32(math.NaN()), float32(math.Inf(1))
			clear(x[2*inputs:][:inputs])
			together := s.apply(session, x, inputs)
			assert.False(t, slices.ContainsFunc(together[:2*outputs], func(y float32) bool { return !encoder.IsNotFinite(y) }), "a fault is hidden")
			for row := 2; row < rows; row++ {
				assert.Equal(t, s.apply(session, x[row*inputs:][:inputs], inputs), together[row*outputs:][:outputs])
			}
		})
	}
}

func TestNorms(t *testing.T) {
	for _, width := range []int{5, 32, 100} {
		compare(t, fmt.Sprint(width), 2e-5, func(s subject) []float32 {
			r := newRandom()
			return s.apply(s.open(func(b *graph.Builder) {
				rms := graph.Norm{Weight: r.tensor(1, width), Epsilon: 0.01}
				layer := graph.Norm{Weight: r.tensor(1, width), Bias: r.tensor(1, width), Epsilon: 0.1}
				x := b.Input("x", b.Float, "rows", width)
				sum, normed := b.AddNorm(b.Norm(x, rms), b.Norm(x, layer), layer)
				sum, normed = b.AddNorm(sum, normed, rms)
				b.Output("y", b.Add(sum, normed), b.Float, "rows", width)
			}), r.floats(300*width, 3), width)
		})
	}
}

func TestEncoderAttention(t *testing.T) {
	const heads = 3
	for _, headSize := range []int{5, 24, 80} {
		for _, causal := range []bool{false, true} {
			compare(t, fmt.Sprint(headSize, causal), 3e-5, func(s subject) []float32 {
				r, width := newRandom(), heads*headSize
				shape := graph.EncoderShape{Vocabulary: vocabulary, Width: width}
				session := s.open(func(b *graph.Builder) {
					e := graph.NewEncoder(b, shape)
					x := e.Rows(e.Constant(r.tensor(1, vocabulary, width)), e.Tokens)
					qkv := e.Project(x, r.linear(width, width), r.linear(width, width), r.linear(width, width))
					e.Finish(e.Narrow(e.Attend(graph.SequenceAttention{Query: qkv[0], Key: qkv[1], Value: qkv[2], Heads: heads, Width: width, Causal: causal})))
				})
				var batch []encoder.Sequence
				for _, length := range []int{1, 270, 9, 32, 33, 128} {
					batch = append(batch, encoder.Sequence{IDs: r.tokens(length), Types: make([]int32, length)})
				}
				rows, err := encoder.Graph{Session: session, Shape: shape}.Run(s.Context(), batch)
				require.NoError(s, err)
				return slices.Concat(rows...)
			})
		}
	}
}

// openDecoder gives each of three rows blocks that lie between the others'.
func (s subject) openDecoder(shape graph.DecoderShape) (*decoder.Decoder, []engine.Row) {
	d, err := decoder.Open(s.dir, shape, s.target, s.options)
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, d.Close()) })
	rows, blocks, size := make([]engine.Row, 3), int32(0), decoder.BlockSize(shape, s.target)
	for tokens := 0; tokens < max(shape.Context, shape.SourceContext); tokens += size {
		for i := range rows {
			rows[i].Blocks, rows[i].SourceBlocks = append(rows[i].Blocks, blocks), append(rows[i].SourceBlocks, blocks+1)
			blocks += 2
		}
	}
	require.NoError(s, d.Resize(int(blocks)))
	return d, rows
}

// advance runs steps that give each row so many new tokens, and then some of one token each.
func (s subject) advance(d *decoder.Decoder, rows []engine.Row, r random, steps ...[3]int) (logits []float32) {
	for _, counts := range append(steps, slices.Repeat([][3]int{{1, 1, 1}}, 6)...) {
		for i := range rows {
			rows[i].Past += len(rows[i].Tokens)
			rows[i].Tokens, rows[i].Wanted = r.tokens(counts[i]), counts[i]
		}
		next, err := d.Run(rows)
		require.NoError(s, err)
		logits = append(logits, next...)
	}
	return logits
}

func TestDecoderAttention(t *testing.T) {
	const context = 320
	for _, c := range []struct {
		heads, kvHeads, headSize, window int
		rotary, packed                   bool
	}{
		{heads: 2, kvHeads: 2, headSize: 8, packed: true},
		{heads: 6, kvHeads: 2, headSize: 80, rotary: true, packed: true},
		{heads: 12, kvHeads: 1, headSize: 16, rotary: true, window: 5},
		{heads: 4, kvHeads: 2, headSize: 48, window: 140},
	} {
		compare(t, fmt.Sprint(c), 1e-4, func(s subject) (logits []float32) {
			r, width, kvWidth := newRandom(), c.heads*c.headSize, c.kvHeads*c.headSize
			shape := graph.DecoderShape{Layers: 1, KVHeads: c.kvHeads, HeadSize: c.headSize, Vocabulary: vocabulary, Context: context}
			s.write("", func(b *graph.Builder) {
				d := graph.NewDecoder(b, shape)
				table := d.TiedTable(r.tensor(0.5, vocabulary, width))
				x, a := d.Rows(table, d.Tokens), graph.Attention{Heads: c.heads, Scale: 0.2, Window: c.window}
				if c.packed {
					a.Query = d.Linear(x, r.linear(width, width+2*kvWidth))
				} else {
					a.Query, a.Key, a.Value = d.Linear(x, r.linear(width, width)), d.Linear(x, r.linear(width, kvWidth)), d.Linear(x, r.linear(width, kvWidth))
				}
				if c.rotary {
					a.Cos, a.Sin = d.Constant(r.tensor(0.7, context, c.headSize/2)), d.Constant(r.tensor(0.7, context, c.headSize/2))
				}
				d.Logits(d.TiedLinear(d.Narrow(d.Attend(a)), table))
			})
			d, rows := s.openDecoder(shape)
			return s.advance(d, rows, r, [3]int{1, 150, 125}, [3]int{1, 2, 1}, [3]int{1, 147, 1})
		})
	}
}

func TestAttentionWithASourceAndBiases(t *testing.T) {
	const heads, headSize, width = 2, 24, 48
	shape := graph.DecoderShape{Layers: 1, KVHeads: heads, HeadSize: headSize, Vocabulary: vocabulary, Context: 64, SourceContext: 192}
	compare(t, "", 3e-5, func(s subject) []float32 {
		r := newRandom()
		s.write(graph.SourceDir, func(b *graph.Builder) {
			e := graph.NewSourceEncoder(b, shape)
			x := e.Rows(e.Constant(r.tensor(1, vocabulary, width)), e.Tokens)
			project := func() graph.Value { return e.Linear(x, r.linear(width, width)) }
			x = e.Attend(graph.Attention{Query: project(), Key: project(), Value: x, Heads: heads, Scale: 0.2, Bias: e.DistanceBias(r.tensor(2, heads, 41))}, width)
			e.Keep(project(), project())
		})
		s.write("", func(b *graph.Builder) {
			d := graph.NewDecoder(b, shape)
			x := d.Linear(d.Rows(d.Constant(r.tensor(1, vocabulary, width)), d.Tokens), r.linear(width, 3*width))
			x = d.Attend(graph.Attention{Query: x, Heads: heads, Scale: 0.2, Bias: d.DistanceBias(r.tensor(2, heads, 4))})
			d.Logits(d.Linear(d.Narrow(d.AttendToSource(x, 0.3)), r.linear(width, vocabulary)))
		})
		d, rows := s.openDecoder(shape)
		for i, length := range []int{1, 170, 35} {
			rows[i].Source = r.tokens(length)
			require.NoError(s, d.Encode(&rows[i]))
		}
		return s.advance(d, rows, r, [3]int{1, 2, 1}, [3]int{5, 40, 1})
	})
}

func TestATokenOutsideTheTableFailsTheRun(t *testing.T) {
	eachInstructionSet(t, "", func(t *testing.T) {
		s, shape := newSubject(t, true, 0), graph.DecoderShape{Layers: 1, KVHeads: 1, HeadSize: 8, Vocabulary: vocabulary, Context: 64}
		s.write("", func(b *graph.Builder) {
			d := graph.NewDecoder(b, shape)
			table := d.TiedTable(newRandom().tensor(1, vocabulary, 8))
			x := d.Rows(table, d.Tokens)
			d.Logits(d.TiedLinear(d.Narrow(d.Attend(graph.Attention{Query: x, Key: x, Value: x, Heads: 1, Scale: 1})), table))
		})
		d, rows := s.openDecoder(shape)
		for _, token := range []int32{-1, vocabulary} {
			_, err := d.Run([]engine.Row{{Tokens: []int32{token}, Blocks: rows[0].Blocks}})
			require.ErrorContains(t, err, "needs token >= 0")
		}
		_, err := d.Run([]engine.Row{{Tokens: []int32{vocabulary - 1}, Blocks: rows[0].Blocks}})
		require.NoError(t, err)
	})
}

// The other tests run on each set that the processor has, so this one names those that they leave out.
func TestTheProcessorHasEveryInstructionSet(t *testing.T) {
	sets := kernels.InstructionSets()
	if !slices.Contains(sets, "avx512vnni") {
		t.Skipf("this machine has only the kernels for %q, and not all of avx2, avx512 and avx512vnni", sets)
	}
	// Some processors with AVX-512 lack the narrow form of VNNI.
	sets = slices.DeleteFunc(sets, func(name string) bool { return name == "avxvnni" })
	require.Equal(t, []string{"avx512vnni", "avx512", "avx2", "portable"}, sets)
}

var swiGLU, _ = graph.GatedUnitNamed("silu")

package kernels_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/quant"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// Rounding to steps of s errs by s/√12. With 8 bits, weights and inputs both have
// steps of about 1/42 of their deviation, which makes 0.0097 together.
var roundingError = map[int]float64{8: 0.012, 4: 0.11}

// everyTiling has counts of rows for each shape of tile, uneven tiles, and two groups of them.
var everyTiling = []int{1, 2, 3, 4, 5, 6, 7, 16, 301}

func matrixOf(values []float32, inputs int) weights.Tensor {
	return weights.Computed(func(i int) float32 { return values[i] }, len(values)/inputs, inputs)
}

// unmixed returns the weights or inputs that mixing, for so many bits, turns into a multiple of these.
func unmixed(values []float32, bits int) []float32 {
	before := make([]float32, len(values))
	for i := range before {
		for j, v := range values[i/quant.Block*quant.Block:][:quant.Block] {
			before[i] += quant.Hadamard(i%quant.Block, j) * v
		}
		if bits == 8 {
			before[i] *= quant.Sign(i)
		}
	}
	return before
}

// exactProduct applies a layer to the rows of x.
func exactProduct(t *testing.T, x []float32, layer graph.Linear) (y []float64) {
	outputs, inputs := layer.Weight.Shape()[0], layer.Weight.Shape()[1]
	matrix, bias := make([]float32, outputs*inputs), make([]float32, outputs)
	require.NoError(t, layer.Weight.Read(0, matrix))
	if layer.Bias != nil {
		require.NoError(t, layer.Bias.Read(0, bias))
	}
	for row := range slices.Chunk(x, inputs) {
		for output := range outputs {
			sum := float64(bias[output])
			for i, v := range row {
				sum += float64(v) * float64(matrix[output*inputs+i])
			}
			y = append(y, sum)
		}
	}
	return y
}

func relativeError(want []float64, got []float32) float64 {
	var missed, size float64
	for i := range want {
		missed, size = math.Hypot(missed, want[i]-float64(got[i])), math.Hypot(size, want[i])
	}
	return missed / size
}

func (s subject) openLinear(layer graph.Linear) *ort.Session {
	return s.open(func(b *graph.Builder) {
		b.Output("y", b.Linear(b.Input("x", b.Float, "rows", layer.Weight.Shape()[1]), layer), b.Float, "rows", layer.Weight.Shape()[0])
	})
}

func TestIntegerProductsErrNoMoreThanTheirRounding(t *testing.T) {
	for bits, bound := range roundingError {
		for _, size := range [][2]int{{33, 64}, {192, 33}, {1600, 100}} {
			r, inputs, outputs := newRandom(), size[0], size[1]
			layer, x := r.linear(inputs, outputs), r.floats(slices.Max(everyTiling)*inputs, 3)
			want := exactProduct(t, x, layer)
			eachInstructionSet(t, fmt.Sprint(bits, size), func(t *testing.T) {
				s := newSubject(t, true, bits)
				session := s.openLinear(layer)
				all := s.apply(session, x, inputs)
				assert.Less(t, relativeError(want, all), bound)
				for _, rows := range everyTiling {
					assert.Equal(t, all[len(all)-rows*outputs:], s.apply(session, x[len(x)-rows*inputs:], inputs), "the last %d rows alone", rows)
				}
			})
		}
	}
}

func TestGatedIntegerProductsGateTheirTwoProducts(t *testing.T) {
	const inputs, rows = 800, 20
	for _, outputs := range []int{32, 37, 53} {
		eachInstructionSet(t, fmt.Sprint(outputs), func(t *testing.T) {
			r := newRandom()
			gate, up, x := r.linear(inputs, outputs), r.linear(inputs, outputs), r.floats(rows*inputs, 4)
			apply := func(layer func(*graph.Builder, graph.Value) graph.Value) []float32 {
				s := newSubject(t, true, 8)
				return s.apply(s.open(func(b *graph.Builder) {
					b.Output("y", layer(b, b.Input("x", b.Float, "rows", inputs)), b.Float, "rows", outputs)
				}), x, inputs)
			}
			gates := apply(func(b *graph.Builder, x graph.Value) graph.Value { return b.Linear(x, gate) })
			want := apply(func(b *graph.Builder, x graph.Value) graph.Value { return b.Linear(x, up) })
			for i, g := range gates {
				want[i] *= g / (1 + float32(math.Exp(-float64(g))))
			}
			assert.InDeltaSlice(t, want, apply(func(b *graph.Builder, x graph.Value) graph.Value { return swiGLU(b, x, gate, up) }), 1e-4)
		})
	}
}

func TestWhatNeedsNoRoundingIsMultipliedExactly(t *testing.T) {
	const inputs, outputs, rows = 800, 40, 7
	r := newRandom()
	// Each block has small levels, a scale of its own, and a pair of 127 and 0.
	levels := func(count int) (values []float32) {
		for len(values) < count {
			block, scale := make([]float32, 32), float32(1+r.IntN(127))
			if len(values)%inputs == 0 {
				scale = 127
			}
			for i := range block {
				block[i] = float32(r.IntN(61)-30) * scale
			}
			peak := r.IntN(32)
			block[peak], block[peak^1] = 127*scale, 0
			values = append(values, block...)
		}
		return values
	}
	layer, x := graph.Linear{Weight: matrixOf(unmixed(levels(outputs*inputs), 8), inputs)}, unmixed(levels(rows*inputs), 8)
	eachInstructionSet(t, "", func(t *testing.T) {
		s := newSubject(t, true, 8)
		assert.Less(t, relativeError(exactProduct(t, x, layer), s.apply(s.openLinear(layer), x, inputs)), 1e-6)
	})
}

// A sum is largest when its inputs are in proportion to its weights.
func TestSixteenBitSumsDoNotOverflow(t *testing.T) {
	const size = 64
	r, values := newRandom(), make([]float32, size*size)
	for i := range values {
		if loud := 1 + i/size/2; i%32 < loud {
			values[i] = 1 + float32(i/size%2)*(r.Float32()-0.5)
		}
	}
	// Equal numbers all round one way, each side by up to half a level of 45.
	for bits, bound := range map[int]float64{8: 1.0 / 45, 4: roundingError[4]} {
		matrix := unmixed(values, bits)
		layer, x := graph.Linear{Weight: matrixOf(matrix, size)}, slices.Clone(matrix)
		for _, v := range matrix {
			x = append(x, -v)
		}
		want := exactProduct(t, x, layer)
		eachInstructionSet(t, fmt.Sprint(bits), func(t *testing.T) {
			s := newSubject(t, true, bits)
			got := s.apply(s.openLinear(layer), x, size)
			for row := range 2 * size {
				assert.Less(t, relativeError(want[row*size:][:size], got[row*size:]), bound, "row %d", row)
			}
		})
	}
}

func TestMalformedIntegerNodesFailTheRun(t *testing.T) {
	bytes := func(shape ...int64) v2.Tensor {
		return v2.NewTensor("", shape, make([]uint8, len(zeros(shape...).Data)/4))
	}
	product := func(bits, outputs int64, inputs ...v2.Tensor) node {
		return node{"QuantizedProduct", map[string]int64{"bits": bits, "outputs": outputs}, inputs}
	}
	// This is a table of levels, eight planes and the scales, for one block of one panel.
	x, layer := bytes(2, 1, 40), bytes(64+8*512+32*5)
	eachInstructionSet(t, "", func(t *testing.T) {
		s := newSubject(t, true, 0)
		require.NoError(t, product(8, 32, x, layer).run(s))
		for want, n := range map[string]node{
			"factors->elements":      {"Quantize", nil, []v2.Tensor{zeros(2, 33), zeros(33)}},
			"bits == 4":              product(2, 32, x, layer),
			"outputs < too_many":     product(8, 1<<62, x, layer),
			"x->shape[1] < too_many": product(8, 32, bytes(0, 1<<40, 40), layer),
			"x->shape[2]":            product(8, 32, bytes(2, 1, 39), layer),
			"layer->elements":        product(8, 33, x, layer),
			"bias->elements":         product(8, 32, x, layer, zeros(31)),
		} {
			require.ErrorContains(t, n.run(s), want)
		}
	})
}

// BenchmarkIntegerProducts runs a decoder's dense layers on two threads, with more weights than caches hold.
func BenchmarkIntegerProducts(b *testing.B) {
	_, err := ort.Start(b.Context(), orttest.Source(b), "cpu")
	require.NoError(b, err)
	noise := newRandom().floats(1<<16+1, 1)
	for _, model := range []struct {
		name                 string
		width, inner, layers int
	}{{"135M", 576, 1536, 40}, {"1B", 2048, 8192, 3}} {
		linear := func(inputs, outputs int) graph.Linear {
			scale := float32(1 / math.Sqrt(float64(inputs)))
			return graph.Linear{Weight: weights.Computed(func(i int) float32 { return noise[i%len(noise)] * scale }, outputs, inputs)}
		}
		count := model.layers * model.width * (model.width + 3*model.inner)
		for _, bits := range []int{8, 4} {
			b.Run(fmt.Sprintf("%s/int%d", model.name, bits), func(b *testing.B) {
				dir, target := b.TempDir(), graph.Target{Float: onnxpb.DataType_FLOAT, Bits: bits, Kernels: true}
				require.NoError(b, graph.Write(b.Context(), dir, target, func(g *graph.Builder) {
					x, norm := g.Input("x", g.Float, "rows", model.width), graph.Norm{Weight: weights.Filled(1, model.width)}
					for range model.layers {
						x = g.Linear(g.Norm(x, norm), linear(model.width, model.width))
						x = g.Linear(swiGLU(g, x, linear(model.width, model.inner), linear(model.width, model.inner)), linear(model.inner, model.width))
					}
					g.Output("y", x, g.Float, "rows", model.width)
				}))
				session, err := ort.Open(filepath.Join(dir, graph.ModelFile), ort.SessionOptions{Threads: 2, Kernels: true})
				require.NoError(b, err)
				defer session.Close()
				for _, rows := range []int{1, 4, 16, 64, 256} {
					x := v2.NewTensor("x", []int64{int64(rows), int64(model.width)}, newRandom().floats(rows*model.width, 1))
					b.Run(fmt.Sprint(rows, "rows"), func(b *testing.B) {
						fastest := time.Hour
						for b.Loop() {
							start := time.Now()
							_, err := session.Run(b.Context(), []v2.Tensor{x}, []string{"y"})
							fastest = min(fastest, time.Since(start))
							require.NoError(b, err)
						}
						// The fastest run is the least disturbed.
						b.ReportMetric(float64(count*(4*bits+1)/32)/float64(fastest), "GB/s")
						b.ReportMetric(float64(count*rows)/float64(fastest), "Gproducts/s")
					})
				}
			})
		}
	}
}

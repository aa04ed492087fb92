package kernels_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	v2 "github.com/ortserve/ortserve/v2"
)

var narrowTypes = []onnxpb.DataType{onnxpb.DataType_BFLOAT16, onnxpb.DataType_FLOAT16}

// nearestIn rounds values of ordinary size.
func nearestIn(float onnxpb.DataType, values []float32) (nearest []float32) {
	for _, v := range values {
		switch float {
		case onnxpb.DataType_FLOAT16:
			v = float16.Fromfloat32(v).Float32()
		case onnxpb.DataType_BFLOAT16:
			fraction, exponent := math.Frexp(float64(v))
			v = float32(math.Ldexp(math.RoundToEven(fraction*256), exponent-8))
		default:
		}
		nearest = append(nearest, v)
	}
	return nearest
}

func rowsOf(values []float32, width int) weights.Tensor {
	return weights.Computed(func(i int) float32 { return values[i] }, len(values)/width, width)
}

func storingIn(t *testing.T, float onnxpb.DataType) subject {
	s := newSubject(t, true, 0)
	s.target.Weights = float
	return s
}

// layerOf is a dense layer, or a gated one whose halves have the same weights and different biases.
func (s subject) layerOf(weight weights.Tensor, gated bool) func(x []float32) []float32 {
	outputs, inputs := weight.Shape()[0], weight.Shape()[1]
	session := s.open(func(b *graph.Builder) {
		r, x := newRandom(), b.Input("x", b.Float, "rows", inputs)
		layer := graph.Linear{Weight: weight, Bias: r.tensor(1, outputs)}
		if gated {
			x = swiGLU(b, x, layer, graph.Linear{Weight: weight, Bias: r.tensor(1, outputs)})
		} else {
			x = b.Linear(x, layer)
		}
		b.Output("y", x, b.Float, "rows", outputs)
	})
	return func(x []float32) []float32 { return s.apply(session, x, inputs) }
}

func (s subject) storedBytes() int {
	info, err := os.Stat(filepath.Join(s.dir, graph.DataFile))
	require.NoError(s, err)
	return int(info.Size())
}

func TestNarrowWeightsChangeNoBit(t *testing.T) {
	for _, float := range narrowTypes {
		for _, size := range [][2]int{{2, 1}, {33, 40}, {194, 33}, {450, 170}} {
			inputs, outputs, r := size[0], size[1], newRandom()
			weight, x := rowsOf(nearestIn(float, r.floats(inputs*outputs, 0.05)), inputs), r.floats(260*inputs, 1)
			eachInstructionSet(t, fmt.Sprint(float, size), func(t *testing.T) {
				for _, gated := range []bool{false, true} {
					narrow, wide := storingIn(t, 0), storingIn(t, onnxpb.DataType_FLOAT)
					got, want := narrow.layerOf(weight, gated), wide.layerOf(weight, gated)
					for _, rows := range []int{1, 2, 7, 260} {
						require.True(t, slices.Equal(want(x[:rows*inputs]), got(x[:rows*inputs])), "%d rows", rows)
					}
					if inputs > 100 {
						assert.InEpsilon(t, wide.storedBytes()/2, narrow.storedBytes(), 0.01)
					}
				}
			})
		}
	}
}

func TestOneWeightThatNeedsFloat32KeepsIt(t *testing.T) {
	const size = 200
	values := slices.Repeat([]float32{1}, size*size)
	values[len(values)-1] = 1 + 0x1p-12
	x := make([]float32, size)
	x[size-1] = 1
	want := storingIn(t, onnxpb.DataType_FLOAT).layerOf(rowsOf(values, size), false)(x)
	assert.Equal(t, want, storingIn(t, 0).layerOf(rowsOf(values, size), false)(x))
}

func TestAChosenTypeRoundsTheWeights(t *testing.T) {
	const inputs, outputs = 210, 70
	r := newRandom()
	values := r.floats(inputs*outputs, 0.05)
	// These lose nothing in a processor's own bf16 products, which add in another order.
	x := nearestIn(onnxpb.DataType_BFLOAT16, r.floats(20*inputs, 1))
	for _, float := range narrowTypes {
		want := newSubject(t, false, 0).layerOf(rowsOf(nearestIn(float, values), inputs), false)(x)
		eachInstructionSet(t, float.String(), func(t *testing.T) {
			assert.InDeltaSlice(t, want, storingIn(t, float).layerOf(rowsOf(values, inputs), false)(x), 1e-5)
		})
	}
}

func TestAProductIsTheSameForAnyRowsAndThreads(t *testing.T) {
	const inputs, outputs, rows = 402, 180, 19
	r := newRandom()
	weight, x := r.tensor(0.05, outputs, inputs), r.floats(rows*inputs, 1)
	for _, float := range append(narrowTypes, onnxpb.DataType_FLOAT) {
		eachInstructionSet(t, float.String(), func(t *testing.T) {
			for _, gated := range []bool{false, true} {
				want := storingIn(t, float).layerOf(weight, gated)(x)
				for _, threads := range []int{1, 2, 3, 6} {
					s := storingIn(t, float)
					s.options.Threads = threads
					layer := s.layerOf(weight, gated)
					for count := 1; count <= rows; count++ {
						require.True(t, slices.Equal(want[(rows-count)*outputs:], layer(x[(rows-count)*inputs:])), "%d rows on %d threads", count, threads)
					}
				}
			}
		})
	}
}

// everyValue is each finite number of a 16-bit type, less bfloat16's subnormals, which a processor may flush.
func everyValue(float onnxpb.DataType) (values []float32) {
	for bits := range 1 << 16 {
		v := float16.Frombits(uint16(bits)).Float32()
		if float == onnxpb.DataType_BFLOAT16 {
			v = math.Float32frombits(uint32(bits) << 16)
		}
		if size := math.Abs(float64(v)); size >= 0x1p-126 && size <= math.MaxFloat32 {
			values = append(values, v)
		}
	}
	return values
}

func TestEverySixteenBitValueIsReadExactly(t *testing.T) {
	const width = 2
	for _, float := range narrowTypes {
		values := everyValue(float)
		table, tokens := rowsOf(values, width), make([]int32, len(values)/width)
		for i := range tokens {
			tokens[i] = int32(i)
		}
		eachInstructionSet(t, float.String(), func(t *testing.T) {
			s := storingIn(t, 0)
			session := s.open(func(b *graph.Builder) {
				ids, tied := b.Input("ids", onnxpb.DataType_INT32, "tokens"), b.TiedTable(table)
				b.Output("rows", b.Rows(b.Table(table), ids), b.Float, "tokens", width)
				b.Output("tied", b.Rows(tied, ids), b.Float, "tokens", width)
				b.Output("product", b.TiedLinear(b.Input("x", b.Float, "rows", width), tied), b.Float, "rows", len(tokens))
			})
			assert.InEpsilon(t, 2*2*len(values), s.storedBytes(), 0.01)
			results, err := session.Run(t.Context(), []v2.Tensor{
				v2.NewTensor("ids", []int64{int64(len(tokens))}, tokens), v2.NewTensor("x", []int64{width, width}, []float32{1, 0, 0, 1}),
			}, []string{"rows", "tied", "product"})
			require.NoError(t, err)
			transposed := make([]float32, len(values))
			require.NoError(t, weights.Transpose(table).Read(0, transposed))
			for i, want := range [][]float32{values, values, transposed} {
				got, err := v2.Values[float32](results[i])
				require.NoError(t, err)
				assert.True(t, slices.Equal(want, got), results[i].Name)
			}
		})
	}
}

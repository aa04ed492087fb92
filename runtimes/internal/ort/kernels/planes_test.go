package kernels_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

const planeHeight, planeWidth, planeArea = 13, 18, 13 * 18

func (r random) kernel(inputs, outputs, size, stride, padding int) graph.Kernel {
	weight := r.tensor(1/math.Sqrt(float64(inputs*size*size)), outputs, inputs, size, size)
	return graph.Kernel{Weight: weight, Bias: r.tensor(1, outputs), Stride: stride, Padding: padding}
}

func (s subject) openPlanes(channels int, forward func(*graph.Builder, graph.Planes) graph.Value) *ort.Session {
	return s.open(func(b *graph.Builder) {
		x := graph.Planes{Value: b.Input("x", b.Float, "rows", channels), Channels: channels, Height: planeHeight, Width: planeWidth}
		b.Output("y", forward(b, x), b.Float, "places", "outputs")
	})
}

// convolveByDefinition takes images whose pixels are rows.
func convolveByDefinition(t *testing.T, x []float32, k graph.Kernel) (y []float32) {
	weight, err := weights.ReadAll(k.Weight)
	require.NoError(t, err)
	bias, err := weights.ReadAll(k.Bias)
	require.NoError(t, err)
	inputs, size := k.Weight.Shape()[1], k.Weight.Shape()[2]
	for image := range slices.Chunk(x, planeArea*inputs) {
		for top := -k.Padding; top+size <= planeHeight+k.Padding; top += k.Stride {
			for left := -k.Padding; left+size <= planeWidth+k.Padding; left += k.Stride {
				for output, filter := range slices.Collect(slices.Chunk(weight, inputs*size*size)) {
					sum := float64(bias[output])
					for i, w := range filter {
						if row, column := top+i/size%size, left+i%size; row >= 0 && row < planeHeight && column >= 0 && column < planeWidth {
							sum += float64(w) * float64(image[(row*planeWidth+column)*inputs+i/size/size])
						}
					}
					y = append(y, float32(sum))
				}
			}
		}
	}
	return y
}

func TestConvolutionsFollowTheirDefinition(t *testing.T) {
	// The last goes in Winograd's tiles.
	for _, c := range [][5]int{{3, 40, 7, 2, 3}, {3, 8, 4, 4, 0}, {33, 5, 1, 1, 0}, {32, 32, 1, 2, 0}, {32, 32, 3, 2, 1}, {9, 32, 3, 1, 1}, {32, 64, 3, 1, 1}} {
		r := newRandom()
		k, x := r.kernel(c[0], c[1], c[2], c[3], c[4]), r.floats(2*planeArea*c[0], 1)
		want := convolveByDefinition(t, x, k)
		check := func(s subject) {
			got := s.apply(s.openPlanes(c[0], func(b *graph.Builder, x graph.Planes) graph.Value { return b.Convolve(x, k).Value }), x, c[0])
			require.InDeltaSlice(s, want, got, 5e-5, c)
		}
		check(newSubject(t, false, 0))
		eachInstructionSet(t, fmt.Sprint(c), func(t *testing.T) { check(newSubject(t, true, 0)) })
	}
}

// network has every operator of planes, and each kind of product with a residual and an activation.
func network(b *graph.Builder, x graph.Planes) graph.Planes {
	r := newRandom()
	for _, size := range []int{3, 1} {
		k := r.kernel(x.Channels, x.Channels, size, 1, size/2)
		k.Residual = x.Value
		x.Value = graph.ReLU(b, b.Convolve(x, k).Value)
	}
	x = b.FilterChannels(x, r.tensor(0.15, x.Channels, 1, 7, 7), r.tensor(1, x.Channels))
	return b.MaxPool(x, graph.Window{Size: 3, Stride: 2, Padding: 1})
}

func TestPlanes(t *testing.T) {
	for _, channels := range []int{5, 64, 83} {
		compare(t, fmt.Sprint(channels), 1e-4, func(s subject) []float32 {
			session := s.openPlanes(channels, func(b *graph.Builder, x graph.Planes) graph.Value { return network(b, x).Value })
			return s.apply(session, newRandom().floats(2*planeArea*channels, 1), channels)
		})
	}
}

func TestAnImageIsTheSameInAnyCompany(t *testing.T) {
	const channels, images, values = 128, 4, planeArea * 128
	for _, bits := range []int{0, 8} {
		eachInstructionSet(t, fmt.Sprint(bits), func(t *testing.T) {
			s := newSubject(t, true, bits)
			session := s.openPlanes(channels, func(b *graph.Builder, x graph.Planes) graph.Value { return b.PlaneMeans(network(b, x)) })
			x := newRandom().floats(images*values, 1)
			x[values-1] = float32(math.NaN())
			together := s.apply(session, x, channels)
			assert.True(t, encoder.IsNotFinite(together[0]), "a fault is hidden")
			for i := 1; i < images; i++ {
				assert.Equal(t, s.apply(session, x[i*values:][:values], channels), together[i*channels:][:channels])
			}
		})
	}
}

func TestProductsApplyTheirActivations(t *testing.T) {
	const inputs, outputs = 40, 70
	for _, name := range []string{"gelu", "gelu_new", "quick_gelu", "silu", "relu", "relu2"} {
		activate, err := graph.ActivationNamed(name)
		require.NoError(t, err)
		compare(t, name, 2e-4, func(s subject) []float32 {
			r := newRandom()
			session := s.open(func(b *graph.Builder) {
				b.Output("y", activate(b, b.Linear(b.Input("x", b.Float, "rows", inputs), r.linear(inputs, outputs))), b.Float, "rows", outputs)
			})
			return append(s.apply(session, r.floats(inputs, 3), inputs), s.apply(session, r.floats(20*inputs, 3), inputs)...)
		})
	}
}

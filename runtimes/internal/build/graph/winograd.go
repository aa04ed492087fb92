package graph

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// winogradTaps turns three taps into a tile's six points, to meet the transforms of kernels/plane_loops.h.
var winogradTaps = [...][3]float64{
	{1. / 4, 0, 0}, {-1. / 6, -1. / 6, -1. / 6}, {-1. / 6, 1. / 6, -1. / 6}, {1. / 24, 1. / 12, 1. / 6}, {1. / 24, -1. / 12, 1. / 6}, {0, 0, 1},
}

func (b *Builder) suitsWinograd(x Planes, k Kernel) bool {
	// The weights grow fourfold, and smaller planes have too few tiles to repay reading them.
	const leastSide = 12
	return b.Kernels && k.window() == Window{3, 1, 1} && min(x.Height, x.Width) >= leastSide &&
		x.Channels%panelWidth == 0 && k.Weight.Shape()[0]%panelWidth == 0
}

// winograd convolves with a quarter of the multiplications. It is float32 in every
// dtype, since the transforms would magnify the errors of rounding.
func (b *Builder) winograd(x Planes, k Kernel) Value {
	const reach = len(winogradTaps)
	outputs, stored := k.Weight.Shape()[0], b.valuesOf(k.Weight)
	filters := outputs * x.Channels
	points := weights.Computed(func(i int) float32 {
		sum, down, across := 0.0, &winogradTaps[i/filters/reach], &winogradTaps[i/filters%reach]
		for tap := range 9 {
			sum += down[tap/3] * across[tap%3] * float64(stored(i%filters*9+tap))
		}
		return float32(sum)
	}, reach*reach*outputs, x.Channels)
	y := b.newValue("Winograd")
	b.node(kernelDomain, "Winograd", []Value{x.Value, b.panelsOf(points, onnxpb.DataType_FLOAT), b.Constant(k.Bias), k.Residual},
		[]Value{y, b.newValue("points"), b.newValue("points")}, k.window().attributes(x)...)
	return y
}

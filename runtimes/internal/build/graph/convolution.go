package graph

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// Convolutions are products. So they share the dense layers' kernels and types, and CUDA
// runs them without cuDNN, which would plan each of them anew for every size of batch.

// The narrow convolutions that start a network gain the least from integers, and
// all that follow magnify their errors: they would be five sixths of ResNet-50's.
const minQuantizedChannels = 128

// Kernel is a convolution over planes. Weight is [outputs, inputs, size, size].
type Kernel struct {
	Weight, Bias    weights.Tensor
	Stride, Padding int
	// Residual, unless omitted, is added to the result.
	Residual Value
}

func (k Kernel) window() Window { return Window{k.Weight.Shape()[2], k.Stride, k.Padding} }

// valuesOf gives zeros after a failure.
func (b *Builder) valuesOf(tensor weights.Tensor) func(index int) float32 {
	if b.err == nil {
		values, err := weights.ReadAll(tensor)
		if b.Fail(err); err == nil {
			return func(i int) float32 { return values[i] }
		}
	}
	return func(int) float32 { return 0 }
}

// Convolve applies a kernel.
func (b *Builder) Convolve(x Planes, k Kernel) Planes {
	w, outputs := k.window(), k.Weight.Shape()[0]
	switch {
	case b.err != nil:
		return w.over(x, x.Value, outputs)
	case b.suitsWinograd(x, k):
		return w.over(x, b.winograd(x, k), outputs)
	case min(x.Channels, outputs) < minQuantizedChannels:
		defer func(bits int) { b.Bits = bits }(b.Bits)
		b.Bits = 0
	}
	taps, stored := w.Size*w.Size, b.valuesOf(k.Weight)
	inputs := taps * x.Channels
	byPixel := weights.Computed(func(i int) float32 { return stored(i/inputs*inputs + i%x.Channels*taps + i%inputs/x.Channels) }, outputs, inputs)
	return w.over(x, b.LinearOnto(k.Residual, b.windows(x, w), Linear{byPixel, k.Bias}), outputs)
}

// FilterChannels is a depthwise convolution that keeps the planes' size. Weight is [channels, 1, size, size], for an odd size.
func (b *Builder) FilterChannels(x Planes, weight, bias weights.Tensor) Planes {
	if b.err != nil {
		return x
	}
	size, stored := weight.Shape()[2], b.valuesOf(weight)
	w := Window{size, 1, size / 2}
	if b.Kernels {
		byTap := weights.Computed(func(i int) float32 { return stored(i%x.Channels*size*size + i/x.Channels) }, size*size, x.Channels)
		x.Value = b.opOf(kernelDomain, "FilterChannels", []Value{x.Value, b.Constant(byTap), b.Constant(bias)}, w.attributes(x)...)
		return x
	}
	// Whole windows would take size*size times the planes' memory. Their lines take size times,
	// and each channel's banded matrix then does the rest in one batched product.
	lines := b.withZeros(b.Reshape(b.transposed(x.Value), -1, x.Height, x.Width))
	lines = b.gatherAlong(lines, 1, x.Height*size, func(i int) int {
		if row := i/size + i%size - w.Padding; row >= 0 && row < x.Height {
			return row
		}
		return x.Height
	})
	bands := weights.Computed(func(i int) float32 {
		line, tap := i/(x.Width*x.Width), i/x.Width%x.Width-i%x.Width+w.Padding
		if tap < 0 || tap >= size {
			return 0
		}
		return stored(line*size + tap)
	}, x.Channels, size*x.Width, x.Width)
	sums := b.op("MatMul", []Value{b.Reshape(lines, x.Channels, -1, size*x.Width), b.Constant(bands)})
	x.Value = b.Add(b.transposed(b.Reshape(sums, x.Channels, -1)), b.Constant(bias))
	return x
}

func (b *Builder) transposed(matrix Value) Value {
	return b.op("Transpose", []Value{matrix}, &onnxpb.Attribute{Name: new("perm"), Type: onnxpb.Attribute_INTS.Enum(), Ints: []int64{1, 0}})
}

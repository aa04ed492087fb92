package graph

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// InputPatches is float32 [patches, [EncoderShape.PatchValues]]. A transformer has a patch for
// each token, and a convolutional network one for each image.
const InputPatches = "patches"

// Patches declares the pixels that an encoder of images reads.
func (e *Encoder) Patches() Value {
	return e.FromFloat32(e.Input(InputPatches, onnxpb.DataType_FLOAT, "patches", e.shape.PatchValues))
}

// Planes is [images, Channels, Height, Width].
type Planes struct {
	Value
	Channels, Height, Width int
}

// Kernel is a convolution over planes. Weight is [outputs, inputs of a group, size, size].
type Kernel struct {
	Weight, Bias    weights.Tensor
	Stride, Padding int
}

func intsAttribute(name string, values ...int) *onnxpb.Attribute {
	attribute := &onnxpb.Attribute{Name: &name, Type: onnxpb.Attribute_INTS.Enum()}
	for _, value := range values {
		attribute.Ints = append(attribute.Ints, int64(value))
	}
	return attribute
}

// slide applies an operator that moves a window over the planes. CUDA has none of them in bfloat16.
func (b *Builder) slide(x Planes, size, stride, padding int, op string, constants []weights.Tensor, attributes ...*onnxpb.Attribute) Planes {
	apply := func(planes Value) Value {
		inputs := []Value{planes}
		for _, constant := range constants {
			inputs = append(inputs, b.Constant(constant))
		}
		return b.op(op, inputs, append(attributes, intsAttribute("kernel_shape", size, size), intsAttribute("strides", stride, stride),
			intsAttribute("pads", padding, padding, padding, padding))...)
	}
	if b.Float == onnxpb.DataType_BFLOAT16 {
		wide := b.Float32(x.Value)
		x.Value = b.FromFloat32(b.InFloat32(func() Value { return apply(wide) }))
	} else {
		x.Value = apply(x.Value)
	}
	x.Height, x.Width = (x.Height+2*padding-size)/stride+1, (x.Width+2*padding-size)/stride+1
	return x
}

// Convolve applies a kernel.
func (b *Builder) Convolve(x Planes, k Kernel) Planes {
	shape := k.Weight.Shape()
	x = b.slide(x, shape[2], k.Stride, k.Padding, "Conv", []weights.Tensor{k.Weight, k.Bias}, intAttribute("group", x.Channels/shape[1]))
	x.Channels = shape[0]
	return x
}

// MaxPool takes the largest of each window.
func (b *Builder) MaxPool(x Planes, size, stride, padding int) Planes {
	return b.slide(x, size, stride, padding, "MaxPool", nil)
}

// PerPixel applies what works on rows to each pixel's channels.
func (b *Builder) PerPixel(x Planes, change func(rows Value) Value) Planes {
	rows := b.Reshape(b.op("Transpose", []Value{x.Value}, intsAttribute("perm", 0, 2, 3, 1)), -1, x.Channels)
	x.Value = b.op("Transpose", []Value{b.Reshape(change(rows), -1, x.Height, x.Width, x.Channels)}, intsAttribute("perm", 0, 3, 1, 2))
	return x
}

// PlaneMeans makes one row of each image.
func (b *Builder) PlaneMeans(x Planes) Value {
	area := x.Height * x.Width
	shares := b.Constant(weights.Filled(1/float32(area), 1, area))
	return b.Reshape(b.gemm(b.Reshape(x.Value, -1, area), shares, Value{}), -1, x.Channels)
}

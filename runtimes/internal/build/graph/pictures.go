package graph

import (
	"encoding/binary"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// InputPatches is float32 [patches, [EncoderShape.PatchValues]]. A transformer has a patch for
// each token, and a convolutional network one for each pixel.
const InputPatches = "patches"

// Patches declares the pixels that an encoder of images reads.
func (e *Encoder) Patches() Value {
	return e.FromFloat32(e.Input(InputPatches, onnxpb.DataType_FLOAT, "patches", e.shape.PatchValues))
}

// Planes is [images * Height * Width, Channels], so whatever works on rows works on its pixels.
type Planes struct {
	Value
	Channels, Height, Width int
}

// Window is a square that moves over planes. Padding is less than Size.
type Window struct{ Size, Stride, Padding int }

// over is the planes that have a pixel for each place of the window.
func (w Window) over(x Planes, rows Value, channels int) Planes {
	places := func(extent int) int { return (extent+2*w.Padding-w.Size)/w.Stride + 1 }
	return Planes{rows, channels, places(x.Height), places(x.Width)}
}

func (w Window) attributes(x Planes) []*onnxpb.Attribute {
	return []*onnxpb.Attribute{
		intAttribute("height", x.Height), intAttribute("width", x.Width),
		intAttribute("window", w.Size), intAttribute("stride", w.Stride), intAttribute("padding", w.Padding),
	}
}

// pixel is where a tap of a place's window lies. Both count line by line.
func (w Window) pixel(x Planes, place, tap int) (row, column int) {
	across := w.over(x, Value{}, 0).Width
	return place/across*w.Stride + tap/w.Size - w.Padding, place%across*w.Stride + tap%w.Size - w.Padding
}

// gatherAlong picks so many indices of an axis.
func (b *Builder) gatherAlong(x Value, axis, count int, index func(int) int) Value {
	raw := make([]byte, 0, 4*count)
	for i := range count {
		raw = binary.LittleEndian.AppendUint32(raw, uint32(index(i)))
	}
	return b.op("Gather", []Value{x, b.inline(onnxpb.DataType_INT32, []int{count}, raw)}, intAttribute("axis", axis))
}

// withZeros adds one index to the second of three axes, for the padding to be gathered from.
func (b *Builder) withZeros(x Value) Value {
	return b.op("Concat", []Value{x, b.Scale(b.Columns(x, 0, 1), 0)}, intAttribute("axis", 1))
}

// windows has a row for each place: its pixels side by side, with zeros for the padding.
func (b *Builder) windows(x Planes, w Window) Value {
	switch {
	case w == Window{Size: 1, Stride: 1}:
		return x.Value
	case b.Kernels:
		return b.opOf(kernelDomain, "Windows", []Value{x.Value}, w.attributes(x)...)
	}
	y, taps, area := w.over(x, Value{}, 0), w.Size*w.Size, x.Height*x.Width
	images := b.Reshape(x.Value, -1, area, x.Channels)
	if w.Padding > 0 {
		images = b.withZeros(images)
	}
	return b.Reshape(b.gatherAlong(images, 1, y.Height*y.Width*taps, func(i int) int {
		row, column := w.pixel(x, i/taps, i%taps)
		if row < 0 || row >= x.Height || column < 0 || column >= x.Width {
			return area
		}
		return row*x.Width + column
	}), -1, taps*x.Channels)
}

// MaxPool takes the largest of each window.
func (b *Builder) MaxPool(x Planes, w Window) Planes {
	if b.Kernels {
		return w.over(x, b.opOf(kernelDomain, "WindowMaxima", []Value{x.Value}, w.attributes(x)...), x.Channels)
	}
	y, images := w.over(x, Value{}, x.Channels), b.Reshape(x.Value, -1, x.Height*x.Width, x.Channels)
	for tap := range w.Size * w.Size {
		// The padding repeats the edge, which is in the window anyway.
		pixels := b.gatherAlong(images, 1, y.Height*y.Width, func(place int) int {
			row, column := w.pixel(x, place, tap)
			return min(max(row, 0), x.Height-1)*x.Width + min(max(column, 0), x.Width-1)
		})
		if tap > 0 {
			pixels = b.op("Max", []Value{y.Value, pixels})
		}
		y.Value = pixels
	}
	y.Value = b.Reshape(y.Value, -1, x.Channels)
	return y
}

// PlaneMeans makes one row of each image.
func (b *Builder) PlaneMeans(x Planes) Value {
	area := x.Height * x.Width
	shares := b.floats(weights.Filled(1/float32(area), 1, area), onnxpb.DataType_FLOAT)
	means := b.op("MatMul", []Value{shares, b.Reshape(b.Float32(x.Value), -1, area, x.Channels)})
	return b.FromFloat32(b.Reshape(means, -1, x.Channels))
}

package graph

import (
	"encoding/binary"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// InputFeatures is float32 [[DecoderShape.SourceFrames], [DecoderShape.SourceBins]]. It takes
// the place of the tokens and their positions in a source that is a spectrogram.
const InputFeatures = "features"

// Frames is [Count, channels].
type Frames struct {
	Value
	Count int
}

// Features declares the spectrogram that the source is.
func (e *SourceEncoder) Features() Frames {
	return Frames{e.FromFloat32(e.Input(InputFeatures, onnxpb.DataType_FLOAT, e.shape.SourceFrames, e.shape.SourceBins)), e.shape.SourceFrames}
}

// ConvolveFrames moves a kernel of [outputs, channels, taps] along the frames, with half its taps
// of zeros at either end. It is one product, of each output's frames side by side.
func (b *Builder) ConvolveFrames(x Frames, kernel Linear, stride int) Frames {
	shape := kernel.Weight.Shape()
	outputs, channels, taps, count := shape[0], shape[1], shape[2], parts(x.Count, stride)
	var sources []byte
	for i := range count * taps {
		frame := i/taps*stride + i%taps - taps/2
		if frame < 0 || frame > x.Count {
			frame = x.Count
		}
		sources = binary.LittleEndian.AppendUint32(sources, uint32(frame))
	}
	andZeros := b.op("Concat", []Value{x.Value, b.Constant(weights.Filled(0, 1, channels))}, intAttribute("axis", 0))
	rows := b.Reshape(b.Rows(andZeros, b.inline(onnxpb.DataType_INT32, []int{count * taps}, sources)), count, taps*channels)

	byTap := weights.Reshaped(weights.Transpose(weights.Reshaped(kernel.Weight, outputs*channels, taps)), taps*outputs, channels)
	byOutput := weights.Picked(byTap, outputs*taps, func(row int) int { return row%taps*outputs + row/taps })
	return Frames{b.Linear(rows, Linear{weights.Reshaped(byOutput, outputs, taps*channels), kernel.Bias}), count}
}

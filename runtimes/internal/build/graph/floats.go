package graph

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// weightType is what our operators store a dense layer or a table in. The values decide,
// not the checkpoint's label, so 16-bit weights that were saved as float32 are narrowed too.
func (b *Builder) weightType(tensor weights.Tensor) onnxpb.DataType {
	if b.Weights != 0 {
		return b.Weights
	}
	// Widening bfloat16 is the cheaper on most processors.
	switch {
	case b.holdsOnly(tensor, isBFloat16):
		return onnxpb.DataType_BFLOAT16
	case b.holdsOnly(tensor, isFloat16):
		return onnxpb.DataType_FLOAT16
	default:
		return onnxpb.DataType_FLOAT
	}
}

func (b *Builder) holdsOnly(tensor weights.Tensor, is func(float32) bool) bool {
	piece := make([]float32, 1<<14)
	for done, total := 0, weights.Len(tensor); done < total && b.err == nil; done += len(piece) {
		piece = piece[:min(len(piece), total-done)]
		b.Fail(errors.Join(b.data.canceled(), tensor.Read(done, piece)))
		if slices.ContainsFunc(piece, func(v float32) bool { return !is(v) }) {
			return false
		}
	}
	return true
}

func isBFloat16(v float32) bool { return uint16(math.Float32bits(v)) == 0 }

func isFloat16(v float32) bool {
	half := float16.Fromfloat32(v)
	return half.IsFinite() && half.Float32() == v
}

// appendFloats rounds to the nearest value of a type, and to the even one of two.
func appendFloats(out []byte, values []float32, float onnxpb.DataType) ([]byte, error) {
	switch float {
	case onnxpb.DataType_FLOAT16:
		for _, v := range values {
			half := float16.Fromfloat32(v)
			if half.IsInf(0) {
				return nil, fmt.Errorf("a weight of %g does not fit in fp16; use --dtype bf16 or fp32", v)
			}
			out = binary.LittleEndian.AppendUint16(out, half.Bits())
		}
	case onnxpb.DataType_BFLOAT16:
		for _, v := range values {
			out = binary.LittleEndian.AppendUint16(out, weights.BFloat16(v))
		}
	default:
		return binary.Append(out, binary.LittleEndian, values)
	}
	return out, nil
}

package dequantize

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// layer finds and checks the tensors of one quantized matrix. The first error sticks.
type layer struct {
	*Format
	checkpoint *weights.Checkpoint
	// The tensor that gave the matrix away is named stem + marker.
	stem, marker string
	dtype        string
	err          error
}

func (l *layer) refuse(end, format string, args ...any) {
	l.err = cmp.Or(l.err, fmt.Errorf("weight %.200q %s", l.stem+end, fmt.Sprintf(format, args...)))
}

// optional takes a tensor of one of these types out of the checkpoint's list. It is nil if there is none.
func (l *layer) optional(end string, types ...string) weights.Tensor {
	tensor, found := l.checkpoint.Tensor(l.stem + end)
	if !found {
		return nil
	}
	l.checkpoint.Unlist(l.stem + end)
	if stored := weights.TypeOf(tensor); !slices.Contains(types, stored) {
		l.refuse(end, "has type %s, which is not supported here", stored)
	} else if weights.Len(tensor) == 0 {
		l.refuse(end, "is empty")
	}
	return tensor
}

// required returns a placeholder after a failure.
func (l *layer) required(end string, types ...string) weights.Tensor {
	if tensor := l.optional(end, types...); tensor == nil {
		l.refuse(end, "is missing")
	} else if l.err == nil {
		return tensor
	}
	return weights.Filled(0, 1, 1)
}

// sides takes all but the last dimension as rows. A scalar is one row of one.
func sides(tensor weights.Tensor) (rows, columns int) {
	columns = 1
	if shape := tensor.Shape(); len(shape) > 0 {
		columns = max(shape[len(shape)-1], 1)
	}
	return weights.Len(tensor) / columns, columns
}

func (l *layer) expect(end string, tensor weights.Tensor, rows, columns int) {
	if r, c := sides(tensor); r != rows || c != columns {
		l.refuse(end, "has shape %v, but the layer's other tensors imply [%d %d]", tensor.Shape(), rows, columns)
	}
}

// block is how many of so many weights in a line share each of count scales.
func (l *layer) block(size, count int, stated []int) int {
	for _, block := range stated {
		if block > 0 && parts(size, block) == count {
			return block
		}
	}
	if count < 1 || size < count || size%count != 0 {
		l.refuse(l.marker, "is part of a layer that has %d scales for a line of %d weights", count, size)
		return 1
	}
	return size / count
}

func parts(size, part int) int { return (size + part - 1) / part }

var floatTypes = []string{"F32", "F16", "BF16"}

// rounding rounds a weight to the type of its scale, as PyTorch's product does, and else to the model's.
func (l *layer) rounding(scaleType string) func(float32) float32 {
	switch cmp.Or(map[string]string{"F16": "float16", "BF16": "bfloat16"}[scaleType], l.dtype) {
	case "float16":
		return func(v float32) float32 { return float16.Fromfloat32(v).Float32() }
	case "bfloat16":
		return func(v float32) float32 { return math.Float32frombits(uint32(weights.BFloat16(v)) << 16) }
	default:
		return func(v float32) float32 { return v }
	}
}

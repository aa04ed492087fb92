package dequantize

import (
	"errors"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

func readFP8(o options) (*Format, error) {
	f := &Format{Bits: 8, markers: []string{"_scale_inv", ".weight_scale", ".qscale_weight"}}
	if len(o.Block) == 2 {
		f.rowBlocks, f.columnBlocks = o.Block[:1], o.Block[1:]
	}
	f.describe = func(l *layer) *matrix {
		// The first marker follows the matrix's whole name, since a stack of experts has no ".weight".
		codes := ".weight"
		if !strings.HasPrefix(l.marker, ".") {
			codes = ""
		}
		m := l.bytes(codes, l.required(codes, "F8_E4M3"), l.required(l.marker, append([]string{"F8_E8M0", "U8"}, floatTypes...)...), nil, nil)
		m.round = l.rounding("")
		return m
	}
	return f, nil
}

// bytes describes a matrix that has a byte for each weight. zeros and groups may be nil.
func (l *layer) bytes(end string, codes, scales, zeros, groups weights.Tensor) *matrix {
	m := l.scaled(end, codes.Shape(), scales)
	if zeros != nil && weights.Len(zeros) != weights.Len(scales) {
		l.refuse(end, "has %d zero points for %d scales", weights.Len(zeros), weights.Len(scales))
	}
	m.unpack = func() (*unpacked, error) {
		u, errs := &unpacked{levels: byteLevels[weights.TypeOf(codes)]}, [4]error{}
		u.codes, errs[0] = weights.ReadStored[byte](codes)
		u.scales, errs[1] = readFloats(scales)
		u.zeros, errs[2] = readFloats(zeros)
		u.groups, errs[3] = readGroups(groups)
		return u, errors.Join(errs[:]...)
	}
	return m
}

// scaled finds the blocks of a matrix, or of each in a stack, whose scales lie as its weights do.
func (l *layer) scaled(end string, shape []int, scales weights.Tensor) *matrix {
	m := &matrix{name: l.stem + end, shape: shape, round: l.rounding(weights.TypeOf(scales))}
	if len(shape) != 2 && len(shape) != 3 {
		l.refuse(end, "has shape %v, which is no matrix", shape)
		return m
	}
	stacked, height, width := 1, shape[len(shape)-2], shape[len(shape)-1]
	if len(shape) == 3 {
		stacked = shape[0]
	}
	rows, columns := sides(scales)
	if len(scales.Shape()) == 1 {
		rows, columns = columns, 1
	}
	if rows%stacked != 0 {
		l.refuse(end, "has %d rows of scales for %d matrices", rows, stacked)
	}
	m.rowBlock, m.columnBlock = l.block(height, rows/stacked, l.rowBlocks), l.block(width, columns, l.columnBlocks)
	return m
}

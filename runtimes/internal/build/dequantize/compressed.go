package dequantize

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// group is one scheme of compressed-tensors. Which layers have it shows in their tensors.
type group struct {
	Format  string
	Weights *struct {
		Bits      int `json:"num_bits"`
		Type      string
		GroupSize int   `json:"group_size"`
		Block     []int `json:"block_structure"`
	}
}

var compressedFormats = []string{"float-quantized", "int-quantized", "naive-quantized", "pack-quantized"}

func readCompressed(o options) (*Format, error) {
	if sparse := cmp.Or(o.Sparsity.Format, "dense"); sparse != "dense" {
		return nil, fmt.Errorf("sparsity_config.format %.40q is not supported", sparse)
	}
	f := &Format{markers: []string{".weight_scale"}, describe: describeCompressed}
	for _, name := range slices.Sorted(maps.Keys(o.Groups)) {
		g := o.Groups[name]
		switch format, w := cmp.Or(g.Format, o.Format), g.Weights; {
		case w == nil:
		case !slices.Contains(compressedFormats, format):
			return nil, fmt.Errorf("format %.40q is not supported", format)
		case !slices.Contains(packedBits, w.Bits) || w.Type != "int" && w.Bits != 8:
			return nil, fmt.Errorf("weights of type %.20q with %d bits are not supported", w.Type, w.Bits)
		default:
			f.Bits, f.columnBlocks = max(f.Bits, w.Bits), append(f.columnBlocks, w.GroupSize)
			if len(w.Block) == 2 {
				f.rowBlocks, f.columnBlocks = append(f.rowBlocks, w.Block[0]), append(f.columnBlocks, w.Block[1])
			}
		}
	}
	f.Bits = cmp.Or(f.Bits, 16)
	return f, nil
}

func describeCompressed(l *layer) *matrix {
	scales, groups := l.required(l.marker, floatTypes...), l.optional(".weight_g_idx", "I32")
	var m *matrix
	if packed := l.optional(".weight_packed", "I32"); packed != nil {
		m = l.packedByInput(packed, scales, groups)
	} else {
		m = l.bytes(".weight", l.required(".weight", "I8", "F8_E4M3"), scales, l.optional(".weight_zero_point", "I8", "F8_E4M3"), groups)
	}
	if groups != nil && l.err == nil {
		l.expect(".weight_g_idx", groups, 1, m.shape[len(m.shape)-1])
	}
	return m
}

// packedByInput describes a matrix whose words each hold some inputs of one output. Its
// zero points are packed the other way, or else not at all.
func (l *layer) packedByInput(packed, scales, groups weights.Tensor) *matrix {
	outputs, pitch := sides(packed)
	inputs, bits := l.packedInputs(outputs, pitch)
	m, perWord := l.scaled(".weight", []int{outputs, inputs}, scales), 32/bits
	zeros := l.optional(".weight_zero_point", "I32", "I8")
	zerosArePacked := zeros != nil && weights.TypeOf(zeros) == "I32"
	rows, columns := sides(scales)
	if zerosArePacked {
		l.expect(".weight_zero_point", zeros, parts(rows, perWord), columns)
	} else if zeros != nil {
		l.expect(".weight_zero_point", zeros, rows, columns)
	}
	m.unpack = func() (*unpacked, error) {
		u, errs := &unpacked{levels: levelsFrom(-1 << (bits - 1))}, [4]error{}
		u.codes, errs[0] = readPacked(packed, 0, bits, outputs, inputs, func(output, input int) (int, int) { return output*pitch + input/perWord, input % perWord })
		u.scales, errs[1] = readFloats(scales)
		u.groups, errs[2] = readGroups(groups)
		if zerosArePacked {
			var codes []byte
			codes, errs[3] = readPacked(zeros, 0, bits, rows, columns, func(row, column int) (int, int) { return row/perWord*columns + column, row % perWord })
			u.zeros = decoded(codes, u.levels)
		} else {
			u.zeros, errs[3] = readFloats(zeros)
		}
		return u, errors.Join(errs[:]...)
	}
	return m
}

// packedInputs reads the matrix's width, and finds the bits that make a row of it so many words.
func (l *layer) packedInputs(outputs, pitch int) (inputs, bits int) {
	const end = ".weight_shape"
	shape := l.required(end, "I64")
	if l.expect(end, shape, 1, 2); l.err != nil {
		return 1, 8
	}
	sizes, err := weights.ReadStored[int64](shape)
	if l.err = err; err != nil {
		return 1, 8
	}
	for _, bits := range slices.Backward(packedBits) {
		if inputs := int(sizes[1]); bits <= l.Bits && sizes[0] == int64(outputs) && inputs > 0 && parts(inputs, 32/bits) == pitch {
			return inputs, bits
		}
	}
	l.refuse(end, "is %v, which does not match %d packed rows of %d words", sizes, outputs, pitch)
	return 1, 8
}

package dequantize

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// GPTQ and AWQ keep a layer in the same three tensors, with a column for each output.

var packedRefusals = map[string][]string{
	"rotation": nil, "adapter": nil, "activation": nil,
	"is_marlin_format": {"false"}, "pack_dtype": {`"int32"`}, "zero_point": {"true"},
}

func readGPTQ(o options) (*Format, error) {
	format := strings.ToLower(cmp.Or(o.CheckpointFormat, o.Format, "gptq"))
	if format != "gptq" && format != "gptq_v2" {
		return nil, fmt.Errorf("checkpoint_format %.40q is not supported, only gptq and gptq_v2", format)
	}
	if !slices.Contains(packedBits, o.Bits) {
		return nil, fmt.Errorf("bits: %d is not supported, only 2, 4 and 8", o.Bits)
	}
	return byColumn(o, func(l *layer) *matrix { return l.columns(false, format == "gptq") }), nil
}

func readAWQ(o options) (*Format, error) {
	if format := cmp.Or(o.Version, o.CheckpointFormat, o.Format, "gemm"); !strings.EqualFold(format, "gemm") {
		return nil, fmt.Errorf("version %.40q is not supported, only gemm", format)
	}
	if o.Bits = cmp.Or(o.Bits, 4); o.Bits != 4 {
		return nil, fmt.Errorf("bits: %d is not supported, only 4", o.Bits)
	}
	return byColumn(o, func(l *layer) *matrix { return l.columns(true, false) }), nil
}

func byColumn(o options, describe func(*layer) *matrix) *Format {
	return &Format{Bits: o.Bits, columnBlocks: []int{o.GroupSize}, markers: []string{".qweight"}, describe: describe}
}

// awqFields say where in its word each of eight outputs lies.
var awqFields = [8]int{0, 4, 1, 5, 2, 6, 3, 7}

// columns describes a layer of either method. A word of GPTQ's holds some inputs of one output, and one
// of AWQ's some outputs of one input, as zero points do in both. GPTQ's first format stores those less one.
func (l *layer) columns(isAWQ, zerosAreLowered bool) *matrix {
	packed, zeros, scales := l.required(".qweight", "I32"), l.required(".qzeros", "I32"), l.required(".scales", floatTypes...)
	groups := l.optional(".g_idx", "I32")
	// AutoGPTQ gave a bias of zeros to layers that have none.
	if bias, found := l.checkpoint.Tensor(l.stem + ".bias"); found {
		if isZero, _ := weights.Equal(bias, weights.Filled(0, bias.Shape()...)); isZero {
			l.checkpoint.Unlist(l.stem + ".bias")
		}
	}
	count, outputs := sides(scales)
	_, zeroPitch := sides(zeros)
	// A layer may have other bits than the rest.
	bits := 32 * zeroPitch / outputs
	if !slices.Contains(packedBits, bits) || isAWQ && bits != 4 {
		l.refuse(".qzeros", "has %d bits for each output, which is not supported", bits)
		return nil
	}
	perWord := 32 / bits
	byOutput := func(output, line int) (int, int) { return line*zeroPitch + output/perWord, output % perWord }
	place := func(output, input int) (int, int) { return input/perWord*outputs + output, input % perWord }
	inputs, _ := sides(packed)
	if isAWQ {
		byOutput = func(output, line int) (int, int) { return line*zeroPitch + output/perWord, awqFields[output%perWord] }
		place = byOutput
		l.expect(".qweight", packed, inputs, zeroPitch)
	} else {
		l.expect(".qweight", packed, inputs, outputs)
		inputs *= perWord
	}
	l.expect(".qzeros", zeros, count, parts(outputs, perWord))
	if groups != nil {
		l.expect(".g_idx", groups, 1, inputs)
	}
	var raise uint32
	if zerosAreLowered {
		raise = ^uint32(0) / (1<<bits - 1)
	}
	unpack := func() (*unpacked, error) {
		u, errs := &unpacked{levels: levelsFrom(0)}, [4]error{}
		var codes []byte
		u.codes, errs[0] = readPacked(packed, 0, bits, outputs, inputs, place)
		codes, errs[1] = readPacked(zeros, raise, bits, outputs, count, byOutput)
		u.scales, errs[2] = weights.ReadAll(weights.Transpose(scales))
		u.groups, errs[3] = readGroups(groups)
		u.zeros = decoded(codes, u.levels)
		return u, errors.Join(errs[:]...)
	}
	if len(scales.Shape()) != 2 {
		l.refuse(".scales", "has shape %v, which is no matrix", scales.Shape())
	}
	return &matrix{
		name: l.stem + ".weight", shape: []int{outputs, inputs}, unpack: unpack, round: l.rounding(weights.TypeOf(scales)),
		rowBlock: 1, columnBlock: l.block(inputs, count, l.columnBlocks),
	}
}

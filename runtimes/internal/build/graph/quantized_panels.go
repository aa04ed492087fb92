package graph

import (
	"errors"
	"math"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// blockSize is how many inputs share a scale in ONNX Runtime's products, for weights of so many bits.
func blockSize(bits int) int {
	if bits == 8 {
		return 64
	}
	return 32
}

func (b *Builder) quantizedProduct(x Value, layer Linear, bits int, attributes []*onnxpb.Attribute) Value {
	if b.quantized[x] == (Value{}) {
		b.quantized[x] = b.opOf(kernelDomain, "Quantize", []Value{x})
	}
	return b.opOf(kernelDomain, "QuantizedProduct", []Value{b.quantized[x], b.quantizedPanels(layer.Weight, bits), b.panelBias(layer.Bias)},
		append(attributes, intAttribute("bits", bits))...)
}

var evenLevels = [16]int8{-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7}

// quantizedPanels stores a layer's weights as a [quantizedLayer].
func (b *Builder) quantizedPanels(weight weights.Tensor, bits int) Value {
	outputs, inputs := weight.Shape()[0], weight.Shape()[1]
	layer, round := newQuantizedLayer(outputs, inputs, bits, evenLevels), roundToBytes
	if bits == 4 {
		round = roundToNibbles
	}
	row, scales, codes := make([]float32, layer.blocks*kernelBlock), make([]float32, layer.blocks), make([]byte, layer.blocks*kernelBlock)
	return b.external(onnxpb.DataType_UINT8, []int{len(layer.bytes)}, func(w *dataWriter) (err error) {
		for output := range outputs {
			if err := errors.Join(w.canceled(), weight.Read(output*inputs, row[:inputs])); err != nil {
				return err
			}
			for block := range scales {
				if scales[block], err = round((*[kernelBlock]float32)(row[block*kernelBlock:]), codes[block*kernelBlock:]); err != nil {
					return err
				}
			}
			layer.set(output, scales, codes)
		}
		return w.put(layer.bytes)
	})
}

func roundToNibbles(block *[kernelBlock]float32, codes []byte) (float32, error) {
	scale, err := blockScale(block[:], 4)
	for i, v := range block {
		codes[i] = code(v, scale, 4)
	}
	return scale, err
}

// roundToBytes gives a block the finest levels that keep [longestLevels], and returns their scale.
func roundToBytes(block *[kernelBlock]float32, codes []byte) (float32, error) {
	var peak float64
	var squares [2]float64
	for i, v := range block {
		square := float64(v) * float64(v)
		squares[i/2%2] += square
		if square > peak {
			peak = square
		}
	}
	if total := squares[0] + squares[1]; total-total != 0 {
		return 0, errors.New("a weight is not finite, so it cannot be stored in int8")
	} else if total == 0 {
		return 0, nil
	}
	// Rounding may lengthen the levels, and then a slightly coarser step is tried.
	for factor := min(math.MaxInt8/math.Sqrt(peak), longestLevels/math.Sqrt(max(squares[0], squares[1]))); ; factor *= 0.997 {
		var lengths [2]float64
		var along float64
		for i, v := range block {
			level := math.RoundToEven(float64(v) * factor)
			codes[i] = byte(int(level) + levelOffset)
			lengths[i/2%2] += level * level
			along += level * float64(v)
		}
		if max(lengths[0], lengths[1]) <= longestLevels*longestLevels {
			// This is the scale of least squared error.
			return float32(along / (lengths[0] + lengths[1])), nil
		}
	}
}

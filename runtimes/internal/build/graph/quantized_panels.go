package graph

import (
	"errors"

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
	return b.external(onnxpb.DataType_UINT8, []int{len(layer.bytes)}, func(w *dataWriter) error {
		for output := range outputs {
			if err := errors.Join(w.canceled(), weight.Read(output*inputs, row[:inputs])); err != nil {
				return err
			}
			if err := round(row, scales, codes); err != nil {
				return err
			}
			layer.set(output, scales, codes)
		}
		return w.put(layer.bytes)
	})
}

func roundToNibbles(row, scales []float32, codes []byte) (err error) {
	for block := range scales {
		values := row[block*kernelBlock:][:kernelBlock]
		if scales[block], err = blockScale(values, 4); err != nil {
			return err
		}
		for i, v := range values {
			codes[block*kernelBlock+i] = code(v, scales[block], 4)
		}
	}
	return nil
}

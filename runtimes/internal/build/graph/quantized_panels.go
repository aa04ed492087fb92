package graph

import (
	"encoding/binary"
	"math"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// blockSize is how many inputs share a scale, for weights of so many bits.
func blockSize(bits int) int {
	if bits == 8 {
		return 64
	}
	return 32
}

// quantizedPanels stores them as [panels, blocks, bytes].
func (b *Builder) quantizedPanels(weight weights.Tensor, bits int) Value {
	size := blockSize(bits)
	blocks := parts(weight.Shape()[1], size)
	shape := []int{parts(weight.Shape()[0], panelWidth), blocks, panelWidth * (4 + size*bits/8)}
	return b.external(onnxpb.DataType_UINT8, shape, func(w *dataWriter) error {
		return w.eachPanel(weight, blocks*size, func(out []byte, rows [][]float32) (_ []byte, err error) {
			for start := 0; start < blocks*size && err == nil; start += size {
				out, err = appendPanelBlock(out, rows, start, size, bits)
			}
			return out, err
		})
	})
}

func appendPanelBlock(out []byte, rows [][]float32, start, size, bits int) (_ []byte, err error) {
	const group = 4
	var scales [panelWidth]float32
	for i, row := range rows {
		if scales[i], err = blockScale(row[start:][:size], bits); err != nil {
			return nil, err
		}
		out = binary.LittleEndian.AppendUint32(out, math.Float32bits(scales[i]))
	}
	for first := start; first < start+size; first += group * 8 / bits {
		for i, row := range rows {
			for input := first; input < first+group; input++ {
				packed := code(row[input], scales[i], bits)
				if bits == 4 {
					packed |= code(row[input+group], scales[i], bits) << 4
				}
				out = append(out, packed)
			}
		}
	}
	return out, nil
}

func (b *Builder) quantizedProduct(x Value, layer Linear, bits int, attributes []*onnxpb.Attribute) Value {
	input := quantizedInput{x, bits}
	if b.quantized[input] == (Value{}) {
		b.quantized[input] = b.opOf(kernelDomain, "Quantize", []Value{x}, intAttribute("bits", bits))
	}
	return b.opOf(kernelDomain, "QuantizedProduct", []Value{b.quantized[input], b.quantizedPanels(layer.Weight, bits), b.panelBias(layer.Bias)},
		append(attributes, intAttribute("bits", bits))...)
}

// quantizedInput is an input and the bits of the weights that it is to meet.
type quantizedInput struct {
	Value
	bits int
}

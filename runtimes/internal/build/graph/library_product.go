package graph

import (
	"encoding/binary"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/quant"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

const (
	// accuracyInt8 has MatMulNBits quantize activations too, block by block.
	accuracyInt8 = 4
	// mixingFactor is exact in 16 bits, and keeps mixed inputs about as large as they were.
	mixingFactor = 1.0 / 8
)

// libraryProduct is ONNX Runtime's product in integers. It has no zero points, which CUDA's fused kernel refuses.
func (b *Builder) libraryProduct(x Value, layer Linear, bits int) Value {
	outputs, inputs := layer.Weight.Shape()[0], layer.Weight.Shape()[1]
	block, round := quant.PlainBlock, quant.Rounding(quant.PlainBytes)
	if bits == 4 {
		// A factor for each input would cost another launch, for a tenth less error.
		padded := parts(inputs, quant.Block) * quant.Block
		block, round = quant.Block, quant.Nibbles(quant.EvenLevels, b.momentsOf(x, layer), slices.Repeat([]float32{mixingFactor}, padded))
		x, inputs = b.mixed(x, inputs, padded), padded
	}
	blocks := parts(inputs, block)
	rowBytes := blocks * block * bits / 8
	scales := make([]float32, outputs*blocks)
	matrix := b.external(onnxpb.DataType_UINT8, []int{outputs, blocks, block * bits / 8}, func(w *dataWriter) error {
		packed := make([]byte, outputs*rowBytes)
		err := w.round(layer.Weight, block, round, func(rows roundedRows) {
			copy(scales[rows.first*blocks:], rows.scales)
			to := packed[rows.first*rowBytes:]
			for i, code := range rows.codes {
				to[i*bits/8] |= code << (i * bits % 8)
			}
		})
		if err != nil {
			return err
		}
		return w.put(packed)
	})
	attributes := []*onnxpb.Attribute{
		intAttribute("K", inputs), intAttribute("N", outputs), intAttribute("bits", bits), intAttribute("block_size", block),
	}
	inputValues := []Value{x, matrix, b.Constant(weights.Of(scales, outputs, blocks))}
	if !b.CUDA {
		inputValues = append(inputValues, Value{}, Value{}, b.Constant(layer.Bias))
		return b.opOf(contribDomain, "MatMulNBits", inputValues, append(attributes, intAttribute("accuracy_level", accuracyInt8))...)
	}
	// Not every CUDA kernel of the operator takes a bias.
	if x = b.opOf(contribDomain, "MatMulNBits", inputValues, attributes...); layer.Bias != nil {
		x = b.Add(x, b.Constant(layer.Bias))
	}
	return x
}

// mixed mixes each block of inputs, as package quant expects, in one small product.
func (b *Builder) mixed(x Value, inputs, padded int) Value {
	if b.quantized[x] != (Value{}) {
		return b.quantized[x]
	}
	filled := x
	if padded > inputs {
		columns := make([]byte, 4*padded)
		for i := range inputs {
			binary.LittleEndian.PutUint32(columns[4*i:], uint32(i))
		}
		mask := b.Constant(weights.Stack(weights.Filled(1, inputs), weights.Filled(0, padded-inputs)))
		filled = b.Mul(b.op("Gather", []Value{x, b.inline(onnxpb.DataType_INT32, []int{padded}, columns)}, intAttribute("axis", 1)), mask)
	}
	matrix := weights.Computed(func(i int) float32 { return mixingFactor * quant.Hadamard(i/quant.Block, i%quant.Block) }, quant.Block, quant.Block)
	b.quantized[x] = b.Reshape(b.gemm(b.Reshape(filled, -1, quant.Block), b.Constant(matrix), Value{}), -1, padded)
	return b.quantized[x]
}

package graph

import (
	"encoding/binary"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/quant"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

const (
	// mixingFactor is exact in 16 bits, and keeps mixed inputs about as large as they were.
	mixingFactor = 1.0 / 8
	// fusedTile divides both sides of a matrix that CUDA's fused kernel takes.
	fusedTile = 64
)

// libraryProduct is ONNX Runtime's product in integers, as CUDA's fused kernel takes it:
// in blocks of 32, with no zero points or bias, and with zeros to the end of its last tiles.
func (b *Builder) libraryProduct(x Value, layer Linear, bits int) Value {
	outputs, inputs := layer.Weight.Shape()[0], layer.Weight.Shape()[1]
	height, width := parts(outputs, fusedTile)*fusedTile, parts(inputs, fusedTile)*fusedTile
	blocks := width / quant.Block
	x, round := b.libraryInputs(x, b.momentsOf(x, layer), bits, inputs)
	scales := make([]float32, height*blocks)
	matrix := b.external(onnxpb.DataType_UINT8, []int{height, blocks, quant.Block * bits / 8}, func(w *dataWriter) error {
		return w.pack(layer.Weight, round, bits, width, scales)
	})
	attributes := []*onnxpb.Attribute{
		intAttribute("K", width), intAttribute("N", height), intAttribute("bits", bits), intAttribute("block_size", quant.Block),
	}
	x = b.opOf(contribDomain, "MatMulNBits", []Value{x, matrix, b.Constant(weights.Of(scales, height, blocks))}, attributes...)
	b.probeProduct(width, height, bits)
	x = b.trimmed(x, outputs, height)
	if layer.Bias != nil {
		x = b.Add(x, b.Constant(layer.Bias))
	}
	return x
}

// libraryInputs widens x to whole tiles, and gives the rounding that suits it for a layer that has the moments' inputs.
func (b *Builder) libraryInputs(x Value, moments quant.Moments, bits, inputs int) (Value, quant.Rounding) {
	width := parts(inputs, fusedTile) * fusedTile
	if bits == 8 {
		return b.widened(x, inputs, width), quant.PlainBytes
	}
	// A factor for each input would cost another launch, for a tenth less error.
	return b.mixed(x, inputs, width), quant.Nibbles(quant.EvenLevels, moments, slices.Repeat([]float32{mixingFactor}, len(moments)/quant.Block))
}

// pack writes rows of so many codes, and fills in a scale for each of their blocks. Those past the weights stay zero.
func (w *dataWriter) pack(weight weights.Tensor, round quant.Rounding, bits, width int, scales []float32) error {
	usedBlocks, blocks, rowBytes := parts(weight.Shape()[1], quant.Block), width/quant.Block, width*bits/8
	packed := make([]byte, len(scales)/blocks*rowBytes)
	err := w.round(weight, round, func(rows roundedRows) {
		for row := range rows.count {
			copy(scales[(rows.first+row)*blocks:], rows.scales[row*usedBlocks:][:usedBlocks])
			to := packed[(rows.first+row)*rowBytes:]
			for i, code := range rows.codes[row*usedBlocks*quant.Block:][:usedBlocks*quant.Block] {
				to[i*bits/8] |= code << (i * bits % 8)
			}
		}
	})
	if err != nil {
		return err
	}
	return w.put(packed)
}

// trimmed drops the columns past the outputs.
func (b *Builder) trimmed(x Value, outputs, width int) Value {
	if width == outputs {
		return x
	}
	return b.Columns(x, 0, outputs)
}

// widened adds columns of zeros.
func (b *Builder) widened(x Value, inputs, width int) Value {
	if width == inputs {
		return x
	}
	columns := make([]byte, 4*width)
	for i := range inputs {
		binary.LittleEndian.PutUint32(columns[4*i:], uint32(i))
	}
	mask := b.Constant(weights.Stack(weights.Filled(1, inputs), weights.Filled(0, width-inputs)))
	return b.Mul(b.op("Gather", []Value{x, b.inline(onnxpb.DataType_INT32, []int{width}, columns)}, intAttribute("axis", 1)), mask)
}

// mixed mixes each block of inputs, as package quant expects, in one small product.
func (b *Builder) mixed(x Value, inputs, width int) Value {
	if b.quantized[x] == (Value{}) {
		matrix := weights.Computed(func(i int) float32 { return mixingFactor * quant.Hadamard(i/quant.Block, i%quant.Block) }, quant.Block, quant.Block)
		b.quantized[x] = b.Reshape(b.gemm(b.Reshape(b.widened(x, inputs, width), -1, quant.Block), b.Constant(matrix), Value{}), -1, width)
	}
	return b.quantized[x]
}

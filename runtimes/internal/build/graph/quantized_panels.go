package graph

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/quant"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

func (b *Builder) quantizedProduct(x, updates Value, layer Linear, bits int, attributes []*onnxpb.Attribute) Value {
	factors := b.momentsOf(x, layer).Factors()
	// Every layer that reads x shares its factors, and the rounding to 4 bits takes no signs.
	if b.Bits == 8 {
		for i := range factors {
			factors[i] *= quant.Sign(i)
		}
	}
	round := quant.Bytes(factors)
	if bits == 4 {
		round = quant.Nibbles(quant.NormalLevels, b.momentsOf(x, layer), factors)
	}
	if b.quantized[x] == (Value{}) {
		b.quantized[x] = b.opOf(kernelDomain, "Quantize", []Value{x, b.Constant(weights.Of(factors, len(factors)))})
	}
	return b.opOf(kernelDomain, "QuantizedProduct", []Value{b.quantized[x], b.quantizedPanels(layer.Weight, bits, round), b.panelBias(layer.Bias), updates},
		append(attributes, intAttribute("bits", bits))...)
}

// quantizedPanels stores a layer's weights as a [quantizedLayer].
func (b *Builder) quantizedPanels(weight weights.Tensor, bits int, round quant.Rounding) Value {
	layer := newQuantizedLayer(weight.Shape()[0], weight.Shape()[1], bits, quant.NormalLevels)
	return b.external(onnxpb.DataType_UINT8, []int{len(layer.bytes)}, func(w *dataWriter) error {
		err := w.round(weight, round, func(rows roundedRows) {
			for i := range rows.count {
				layer.set(rows.first+i, rows.scales[i*layer.blocks:][:layer.blocks], rows.codes[i*layer.blocks*quant.Block:])
			}
		})
		if err != nil {
			return err
		}
		return w.put(layer.bytes)
	})
}

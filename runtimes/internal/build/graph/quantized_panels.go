package graph

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/quant"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

func (b *Builder) quantizedProduct(x, updates Value, layer Linear, bits int, attributes []*onnxpb.Attribute) Value {
	factors := b.factorsFor(b.momentsOf(x, layer))
	round := panelRounding(bits, b.momentsOf(x, layer), factors)
	if b.quantized[x] == (Value{}) {
		b.quantized[x] = b.opOf(kernelDomain, "Quantize", []Value{x, b.Constant(weights.Of(factors, len(factors)))})
	}
	return b.opOf(kernelDomain, "QuantizedProduct", []Value{b.quantized[x], b.quantizedPanels(layer.Weight, bits, round), b.panelBias(layer.Bias), updates},
		append(attributes, intAttribute("bits", bits))...)
}

func (b *Builder) factorsFor(moments quant.Moments) []float32 {
	factors := moments.Factors()
	// Every layer that reads an input shares its factors, and the rounding to 4 bits takes no signs.
	if b.Bits == 8 {
		for i := range factors {
			factors[i] *= quant.Sign(i)
		}
	}
	return factors
}

func panelRounding(bits int, moments quant.Moments, factors []float32) quant.Rounding {
	if bits == 4 {
		return quant.Nibbles(quant.NormalLevels, moments, factors)
	}
	return quant.Bytes(factors)
}

// quantizedPanels stores a layer's weights as a [quantizedLayer].
func (b *Builder) quantizedPanels(weight weights.Tensor, bits int, round quant.Rounding) Value {
	layer := newQuantizedLayer(weight.Shape()[0], weight.Shape()[1], bits, quant.NormalLevels)
	return b.external(onnxpb.DataType_UINT8, []int{len(layer.bytes)}, func(w *dataWriter) error { return layer.write(w, weight, round) })
}

func (l quantizedLayer) write(w *dataWriter, weight weights.Tensor, round quant.Rounding) error {
	err := w.round(weight, round, func(rows roundedRows) {
		for i := range rows.count {
			l.set(rows.first+i, rows.scales[i*l.blocks:][:l.blocks], rows.codes[i*l.blocks*quant.Block:])
		}
	})
	if err != nil {
		return err
	}
	return w.put(l.bytes)
}

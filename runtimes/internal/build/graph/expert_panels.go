package graph

import (
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/quant"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// expertProduct multiplies each batch by its expert's matrix.
func (b *Builder) expertProduct(x expertInputs, experts []weights.Tensor, quantizes bool, attributes ...*onnxpb.Attribute) Value {
	outputs, inputs := experts[0].Shape()[0], experts[0].Shape()[1]
	if !quantizes {
		panels := b.floatPanels(matrices{experts, parts(outputs, panelWidth) * panelWidth, inputs})
		return b.floatProduct([]Value{x.rows, panels, {}, {}, x.batches}, attributes...)
	}
	factors := make([][]float32, len(x.moments))
	for i, moments := range x.moments {
		factors[i] = b.factorsFor(moments)
	}
	if b.quantized[x.rows] == (Value{}) {
		table := b.Constant(weights.Of(slices.Concat(factors...), len(factors), len(factors[0])))
		b.quantized[x.rows] = b.opOf(kernelDomain, "Quantize", []Value{x.rows, table, x.batches})
	}
	// One expert's layer is in memory at a time.
	layer := newQuantizedLayer(outputs, inputs, b.Bits, quant.NormalLevels)
	padding := make([]byte, -len(layer.bytes)&(dataAlignment-1))
	layers := b.external(onnxpb.DataType_UINT8, []int{len(experts), len(layer.bytes) + len(padding)}, func(w *dataWriter) error {
		var round quant.Rounding
		for i, expert := range experts {
			if i < len(factors) {
				round = panelRounding(b.Bits, x.moments[i], factors[i])
			}
			if err := newQuantizedLayer(outputs, inputs, b.Bits, quant.NormalLevels).write(w, expert, round); err != nil {
				return err
			}
			if err := w.put(padding); err != nil {
				return err
			}
		}
		return nil
	})
	return b.opOf(kernelDomain, "QuantizedProduct", []Value{b.quantized[x.rows], layers, {}, {}, x.batches}, append(attributes, intAttribute("bits", b.Bits))...)
}

package graph

import (
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// Our own products read weights in panels of a few outputs, as kernels/product.h and
// quantized.h describe them. They are stored that way, so loading only maps the file.

// These repeat loops.h and operator.c, so that building needs no cgo. The kernels' tests run what is built here.
const (
	kernelDomain = "ortserve"
	panelWidth   = 32
)

func parts(count, size int) int { return (count + size - 1) / size }

// panelBias fills the last panel with zeros.
func (b *Builder) panelBias(bias weights.Tensor) Value {
	if bias == nil {
		return Value{}
	}
	return b.Constant(weights.Stack(bias, weights.Filled(0, -weights.Len(bias)&(panelWidth-1))))
}

// panelProduct multiplies by a layer's panels of so many bits, or of floats for 0.
func (b *Builder) panelProduct(x Value, layer Linear, bits, outputs int, attributes ...*onnxpb.Attribute) Value {
	attributes = append(attributes, intAttribute("outputs", outputs))
	updates := b.updates(x, layer.Weight)
	if bits == 0 {
		return b.floatProduct([]Value{x, b.floatPanels(layer.Weight), b.panelBias(layer.Bias), updates}, attributes...)
	}
	return b.quantizedProduct(x, updates, layer, bits, attributes)
}

// gatedProduct is a [GatedUnit] in one operator.
func (b *Builder) gatedProduct(x Value, gate, up Linear, kind int) Value {
	both, bits := Linear{Weight: halfPanels{gate.Weight, up.Weight}}, 0
	if gate.Bias != nil {
		both.Bias = halfPanels{gate.Bias, up.Bias}
	}
	if b.quantizes(gate.Weight) {
		bits = b.Bits
	}
	return b.panelProduct(x, both, bits, gate.Weight.Shape()[0], intAttribute("gated", kind))
}

// halfPanels is two tensors of one shape, which take turns to give half a panel's rows.
type halfPanels [2]weights.Tensor

const halfPanel = panelWidth / 2

func (h halfPanels) Shape() []int {
	shape := slices.Clone(h[0].Shape())
	shape[0] = parts(shape[0], halfPanel) * panelWidth
	return shape
}

func (h halfPanels) Read(offset int, into []float32) error {
	total := weights.Len(h[0])
	turnSize := total / h[0].Shape()[0] * halfPanel
	clear(into)
	for len(into) > 0 {
		turn, within := offset/turnSize, offset%turnSize
		start, count := turn/2*turnSize+within, min(len(into), turnSize-within)
		if start < total {
			if err := h[turn%2].Read(start, into[:min(count, total-start)]); err != nil {
				return err
			}
		}
		offset, into = offset+count, into[count:]
	}
	return nil
}

package graph

import (
	"errors"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// floatPanels stores a layer's weights as kernels/product.h describes: the first
// half of every panel, and then the second half of every panel.
func (b *Builder) floatPanels(weight weights.Tensor) Value {
	if weight.Shape()[1]%2 != 0 { // A line of 16-bit weights holds two inputs.
		return b.panelsOf(weight, onnxpb.DataType_FLOAT)
	}
	return b.panelsOf(weight, b.weightType(weight))
}

func (b *Builder) panelsOf(weight weights.Tensor, float onnxpb.DataType) Value {
	outputs, inputs := weight.Shape()[0], weight.Shape()[1]
	panels := parts(outputs, panelWidth)
	value := b.external(onnxpb.DataType_INT32, []int{2, panels, inputs * float.Size() / 4, halfPanel}, func(w *dataWriter) error {
		strip := newStrip(inputs, float)
		for i := range 2 * panels {
			if err := strip.write(w, weight, i%panels*panelWidth+i/panels*halfPanel); err != nil {
				return err
			}
		}
		return nil
	})
	b.paneled[value] = float
	return value
}

// strip is half a panel's weights, by output as a checkpoint has them, and by input as they are stored.
type strip struct {
	byOutput, byInput []float32
	inputs            int
	float             onnxpb.DataType
}

func newStrip(inputs int, float onnxpb.DataType) strip {
	return strip{make([]float32, halfPanel*inputs), make([]float32, halfPanel*inputs), inputs, float}
}

// write appends the outputs from first on, with zeros for those past the last.
func (s strip) write(w *dataWriter, weight weights.Tensor, first int) (err error) {
	clear(s.byOutput)
	if rows := min(halfPanel, weight.Shape()[0]-first); rows > 0 {
		if err := errors.Join(w.canceled(), weight.Read(first*s.inputs, s.byOutput[:rows*s.inputs])); err != nil {
			return err
		}
	}
	for output := range halfPanel {
		for input, v := range s.byOutput[output*s.inputs:][:s.inputs] {
			if s.float == onnxpb.DataType_BFLOAT16 {
				s.byInput[input&^1*halfPanel+2*output+input&1] = v
			} else {
				s.byInput[input*halfPanel+output] = v
			}
		}
	}
	if w.encoded, err = appendFloats(w.encoded[:0], s.byInput, s.float); err != nil {
		return err
	}
	return w.put(w.encoded)
}

// floatProduct takes the operator's inputs, of which the second is the panels.
func (b *Builder) floatProduct(inputs []Value, attributes ...*onnxpb.Attribute) Value {
	if b.Weights == onnxpb.DataType_BFLOAT16 {
		attributes = append(attributes, intAttribute("rounds", 1))
	}
	return b.opOf(kernelDomain, "Product", inputs, append(attributes, b.formatOf(inputs[1]))...)
}

func (b *Builder) formatOf(panels Value) *onnxpb.Attribute {
	return intAttribute("format", int(b.paneled[panels]))
}

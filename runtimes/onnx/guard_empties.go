package onnx

import (
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	v2 "github.com/ortserve/ortserve/v2"
)

// An empty tensor takes no memory however many rows it has, and an operator may
// loop over them for years, past any time limit. maxEmptySpan bounds the
// product of its other dimensions.
const maxEmptySpan = 1 << 24

func refuseVastEmpties(inputs []v2.Tensor) error {
	for _, input := range inputs {
		if !slices.Contains(input.Shape, 0) {
			continue
		}
		span := 1.0
		for _, size := range input.Shape {
			span *= float64(max(size, 1))
		}
		if span > maxEmptySpan {
			return v2.Errorf(v2.Invalid, "input %q is empty, but the other dimensions of its shape %v multiply to more than %d", input.Name, input.Shape, maxEmptySpan)
		}
	}
	return nil
}

// sizedByValues has the operators whose result takes its shape from the values of their inputs, from this one on.
var sizedByValues = map[string]int{
	"AffineGrid": 1, "CenterCropPad": 1, "Col2Im": 1, "ConstantOfShape": 0, "Expand": 1, "MaxUnpool": 2,
	"OneHot": 1, "Pad": 1, "Reshape": 1, "Resize": 1, "Tile": 1, "Upsample": 1,
}

// noteValues records which of a node's results hold no value of a caller's,
// but only weights and shapes. Exporters compute nearly all sizes from those.
func (w *guarding) noteValues(node *onnxpb.Node) {
	hasBody := slices.ContainsFunc(node.Attribute, func(a *onnxpb.Attribute) bool { return a.G != nil })
	free := node.GetOpType() == "Shape" || node.GetOpType() == "Size" || !hasBody && !slices.ContainsFunc(node.Input, w.holdsValues)
	for _, output := range node.Output {
		w.valueFree[output] = free
	}
}

func (w *guarding) holdsValues(tensor string) bool { return tensor != "" && !w.valueFree[tensor] }

// boundEmpty returns the nodes that follow one whose result a caller's values can make vast and empty.
func (w *guarding) boundEmpty(node *onnxpb.Node) []*onnxpb.Node {
	// Before that version, Max does not broadcast.
	const leastVersion = 8
	first, sized := sizedByValues[node.GetOpType()]
	if !sized || w.version < leastVersion || len(node.Output) != 1 || first >= len(node.Input) || !slices.ContainsFunc(node.Input[first:], w.holdsValues) {
		return nil
	}
	result := node.Output[0]
	if w.unread[result] {
		return nil
	}
	c := &checks{guarding: w, need: fmt.Sprintf("%s would make %q empty, with other dimensions that multiply to more than %d", node.GetOpType(), result, maxEmptySpan)}
	w.added++
	node.Output[0] = fmt.Sprint("ortserve.guard.", w.added)
	cast := func(x string, to onnxpb.DataType) string { return c.with(c.op("Cast", x), "to", int64(to)) }
	float := func(x string) string { return cast(x, onnxpb.DataType_FLOAT) }
	shape := c.op("Shape", node.Output[0])
	span := c.with(c.op("ReduceProd", c.op("Max", float(shape), float(c.number(1)))), "keepdims", 0)
	empty := c.op("Less", float(c.op("Size", node.Output[0])), float(c.number(1)))
	vast := c.op("And", empty, c.op("Greater", span, float(c.number(maxEmptySpan))))
	c.op("Reshape", node.Output[0], c.op("Add", shape, c.indexBy(cast(vast, onnxpb.DataType_INT64))))
	c.nodes[len(c.nodes)-1].Output[0] = result
	return c.nodes
}

// unreadOutputs need no bound, which would cost a copy of them.
func unreadOutputs(graph *onnxpb.Graph) map[string]bool {
	unread := map[string]bool{}
	for _, output := range graph.Output {
		unread[output.GetName()] = true
	}
	var read func(*onnxpb.Graph)
	read = func(graph *onnxpb.Graph) {
		for _, node := range graph.GetNode() {
			for _, input := range node.Input {
				delete(unread, input)
			}
			for _, attribute := range node.Attribute {
				read(attribute.G)
			}
		}
	}
	read(graph)
	return unread
}

// Package rowflow follows the rows of a batch through an ONNX graph, to show
// that each row of an output comes from the same row of the inputs alone.
//
// It reads no input values, so it also finds rows that meet only for some. It
// errs on one side: what it cannot follow counts as mixed.
package rowflow

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// Options describe the calls that would share a run.
type Options struct {
	// Inputs are the shapes of the required inputs. A first dimension of -1
	// counts rows, and any other -1 is unknown.
	Inputs map[string][]int64
	// SharedScales accepts that dynamic quantization takes one scale from all rows.
	SharedScales bool
}

// Flow is what is known of each tensor in a graph.
type Flow struct {
	values       map[string]value
	opset        int64
	sharedScales bool
	// loops counts those around the graph.
	loops int
}

// Follow works through the graph, which need not be valid.
func Follow(model *onnxpb.Model, options Options) *Flow {
	f := &Flow{values: map[string]value{}, sharedScales: options.SharedScales}
	for _, set := range model.GetOpsetImport() {
		if set.IsStandard() {
			f.opset = set.GetVersion()
		}
	}
	for name, dims := range options.Inputs {
		shape := sizesOf(dims)
		if len(dims) > 0 && dims[0] == -1 {
			shape[0] = rowCount
		}
		f.values[name] = shaped(shape...)
	}
	f.walk(model.GetGraph())
	return f
}

// Obstacle is nil if the tensor has one row for each input row, made from that row alone.
func (f *Flow) Obstacle(name string) error {
	switch v := f.values[name]; {
	case v.flaw != nil:
		return v.flaw
	case v.index.readsPosition():
		return fmt.Errorf("output %q depends on a row's place in the batch", name)
	case v.padding != nil:
		return fmt.Errorf("output %q is padded to its longest row", name)
	case v.rowAxis() != 0 || v.shape[0].known && v.shape[0].n != 1 || v.repeats != 0:
		return fmt.Errorf("output %q does not lead with one row for each input row", name)
	}
	return nil
}

// Shape has -1 for each size that is variable or unknown.
func (f *Flow) Shape(name string) (dims []int64, known bool) {
	v := f.values[name]
	for _, s := range v.shape {
		if n, isFixed := s.fixed(); isFixed {
			dims = append(dims, n)
		} else {
			dims = append(dims, -1)
		}
	}
	return dims, v.ranked
}

func (f *Flow) walk(graph *onnxpb.Graph) {
	for _, tensor := range graph.GetInitializer() {
		f.values[tensor.GetName()] = constant(tensor)
	}
	for _, node := range inOrder(graph.GetNode()) {
		s := &step{flow: f, node: node}
		for i, result := range s.run() {
			f.values[node.Output[i]] = result
		}
		// An output that is left out is not the input that a later node leaves out.
		delete(f.values, "")
	}
}

// enter follows a subgraph, which also sees the values around it.
func (f *Flow) enter(graph *onnxpb.Graph, inputs []value) (outputs []value) {
	inner := *f
	inner.values = maps.Clone(f.values)
	for i, input := range graph.GetInput() {
		inner.values[input.GetName()] = inputs[i]
	}
	inner.walk(graph)
	for _, output := range graph.GetOutput() {
		outputs = append(outputs, inner.values[output.GetName()])
	}
	return outputs
}

// inOrder puts each node after those that it reads, as ONNX Runtime does for a
// file that has them in another order.
func inOrder(nodes []*onnxpb.Node) (ordered []*onnxpb.Node) {
	makers, seen := map[string]*onnxpb.Node{}, map[*onnxpb.Node]bool{}
	for _, node := range nodes {
		for _, name := range node.GetOutput() {
			makers[name] = node
		}
	}
	delete(makers, "")
	var visit func(*onnxpb.Node)
	visit = func(node *onnxpb.Node) {
		if node == nil || seen[node] {
			return
		}
		seen[node] = true
		for _, name := range namesRead(node) {
			visit(makers[name])
		}
		ordered = append(ordered, node)
	}
	for _, node := range nodes {
		visit(node)
	}
	return ordered
}

// namesRead are a node's inputs, and all that its subgraphs read.
func namesRead(node *onnxpb.Node) []string {
	names := slices.Clone(node.GetInput())
	for _, attribute := range node.GetAttribute() {
		for _, graph := range append(slices.Clip(attribute.GetGraphs()), attribute.GetG()) {
			for _, inner := range graph.GetNode() {
				names = append(names, namesRead(inner)...)
			}
			for _, output := range graph.GetOutput() {
				names = append(names, output.GetName())
			}
		}
	}
	return names
}

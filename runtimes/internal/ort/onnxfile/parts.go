package onnxfile

import (
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// Uses reports whether the model has any of these operators.
func (g *Graph) Uses(operators ...string) bool {
	return slices.ContainsFunc(gather(g.Model).nodes, func(node *onnxpb.Node) bool { return slices.Contains(operators, node.GetOpType()) })
}

// parts are a model's nodes and tensors, wherever they are nested.
type parts struct {
	nodes   []*onnxpb.Node
	tensors []*onnxpb.Tensor
}

func gather(model *onnxpb.Model) *parts {
	p := &parts{}
	p.addGraph(model.Graph)
	for _, function := range model.Functions {
		p.addNodes(function.Node)
		p.addAttributes(function.AttributeProto)
	}
	p.tensors = slices.DeleteFunc(p.tensors, func(t *onnxpb.Tensor) bool { return t == nil })
	return p
}

func (p *parts) addGraph(g *onnxpb.Graph) {
	p.tensors = append(p.tensors, g.GetInitializer()...)
	p.addSparse(g.GetSparseInitializer()...)
	p.addNodes(g.GetNode())
}

func (p *parts) addNodes(nodes []*onnxpb.Node) {
	p.nodes = append(p.nodes, nodes...)
	for _, node := range nodes {
		p.addAttributes(node.Attribute)
	}
}

func (p *parts) addAttributes(attributes []*onnxpb.Attribute) {
	for _, attribute := range attributes {
		p.tensors = append(append(p.tensors, attribute.T), attribute.Tensors...)
		p.addSparse(attribute.SparseTensor)
		p.addSparse(attribute.SparseTensors...)
		p.addGraph(attribute.G)
		for _, subgraph := range attribute.Graphs {
			p.addGraph(subgraph)
		}
	}
}

func (p *parts) addSparse(tensors ...*onnxpb.SparseTensor) {
	for _, sparse := range tensors {
		p.tensors = append(p.tensors, sparse.GetValues(), sparse.GetIndices())
	}
}

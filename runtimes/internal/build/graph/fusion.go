package graph

import (
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// LinearOnto is a dense layer plus a residual of the same shape, unless that is omitted. It takes no adapter.
func (b *Builder) LinearOnto(residual, x Value, layer Linear) Value {
	sums := b.product(x, layer)
	switch {
	case residual == Value{}:
		return sums
	case !b.Kernels || layer.Weight.Shape()[0]%panelWidth != 0:
		return b.Add(sums, residual)
	}
	// Our products add it as they would an adapter's updates.
	const updates = 3
	product := b.graph.Node[len(b.graph.Node)-1]
	if len(product.Input) < updates { // It has no bias.
		product.Input = append(product.Input, "")
	}
	product.Input = append(product.Input, residual.name)
	return sums
}

// fuseActivations has our products apply the activation that alone reads their sums, while
// those are in the cache. That also keeps the steps on either side of it in one chain.
func (b *Builder) fuseActivations() {
	readers, products := map[string]int{}, map[string]*onnxpb.Node{}
	for _, output := range b.graph.Output {
		readers[output.GetName()]++
	}
	for _, node := range b.graph.Node {
		for _, name := range node.Input {
			readers[name]++
		}
		isGated := slices.ContainsFunc(node.Attribute, func(a *onnxpb.Attribute) bool { return a.GetName() == "gated" })
		if slices.Contains([]string{"Product", "QuantizedProduct", "Winograd"}, node.GetOpType()) && !isGated {
			products[node.Output[0]] = node
		}
	}
	b.graph.Node = slices.DeleteFunc(b.graph.Node, func(node *onnxpb.Node) bool {
		kind := kernelActivation(node)
		if kind == 0 || products[node.Input[0]] == nil || readers[node.Input[0]] > 1 {
			return false
		}
		product := products[node.Input[0]]
		product.Output[0], product.Attribute = node.Output[0], append(product.Attribute, intAttribute("activation", kind))
		return true
	})
}

// kernelActivation is 0 unless our products can do the node's work.
func kernelActivation(node *onnxpb.Node) int {
	if node.GetOpType() == "QuickGelu" {
		return map[float32]int{1: gateSiLU, quickGELUSlope: gateQuickGELU}[node.Attribute[0].GetF()]
	}
	return map[string]int{"Gelu": gateGELU, "FastGelu": gateTanhGELU, "Relu": gateReLU}[node.GetOpType()]
}

package onnx

import (
	"maps"
	"regexp"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// sway is how much of a tensor a caller can change. A check that no caller can
// fail is left out, so most graphs run as they were written.
type sway int

const (
	// swaysRank is also what a tensor of unknown origin has.
	swaysRank sway = iota
	swaysSizes
	swaysNothing
)

// guarding is one model's rewriting.
type guarding struct {
	// version is that of the standard operators.
	version int64
	// added counts the new nodes, which gives them their names.
	added int
	// valueFree has the tensors that are made of weights and shapes alone.
	valueFree map[string]bool
	// unread has the model's outputs that no operator takes.
	unread map[string]bool
}

// guard puts the checks in [guards] before their operators, as nodes of the
// graph, so that they also hold for tensors that arise inside it.
func (g *graph) guard() {
	main, sways := g.Model.Graph, map[string]sway{}
	for _, input := range main.Input {
		if input.GetType().GetTensorType().GetShape() != nil {
			sways[input.GetName()] = swaysSizes
		}
	}
	w := &guarding{version: anyVersion, valueFree: map[string]bool{}, unread: unreadOutputs(main)}
	if at := slices.IndexFunc(g.Model.OpsetImport, (*onnxpb.OperatorSet).IsStandard); at >= 0 {
		w.version = g.Model.OpsetImport[at].GetVersion()
	}
	// Before version 4, every weight had to be listed as an input too.
	w.graph(main, sways, g.Model.GetIrVersion() >= 4)
	for _, function := range g.Model.Functions {
		w.valueFree, w.unread = map[string]bool{}, nil
		function.Node = w.nodes(function.Node, map[string]sway{}, nil)
		function.OpsetImport = withDefaultSet(function.OpsetImport, w.version)
	}
	if w.added > 0 {
		g.Model.OpsetImport = withDefaultSet(g.Model.OpsetImport, w.version)
		g.Edited()
	}
}

func (w *guarding) graph(graph *onnxpb.Graph, sways map[string]sway, inputsWin bool) {
	inputs := map[string]*onnxpb.ValueInfo{}
	for _, input := range graph.Input {
		inputs[input.GetName()], w.valueFree[input.GetName()] = input, false
	}
	for _, weight := range graph.Initializer {
		if !inputsWin || inputs[weight.GetName()] == nil {
			sways[weight.GetName()], w.valueFree[weight.GetName()] = swaysNothing, true
			delete(inputs, weight.GetName())
		}
	}
	graph.Node = w.nodes(graph.Node, sways, inputs)
}

// loopBody also guards the condition that the body hands back, as the Loop's own is.
func (w *guarding) loopBody(body *onnxpb.Graph, sways map[string]sway) {
	if len(body.Input) < 2 || len(body.Output) == 0 {
		return
	}
	// These are the turn's number, and a condition that is true while the body runs.
	sways[body.Input[0].GetName()], sways[body.Input[1].GetName()] = swaysSizes, swaysNothing
	w.graph(body, sways, true)
	condition := body.Output[0]
	c := &checks{guarding: w, node: &onnxpb.Node{OpType: new("Loop"), Input: []string{condition.GetName()}}, sways: sways}
	c.filled(0)
	body.Node = append(body.Node, c.finish()...)
	condition.Name = new(c.input(0))
}

func (w *guarding) nodes(nodes []*onnxpb.Node, sways map[string]sway, inputs map[string]*onnxpb.ValueInfo) (guarded []*onnxpb.Node) {
	for _, node := range nodes {
		result := swaysNothing
		for _, input := range node.Input {
			if input != "" {
				result = min(result, sways[input])
			}
		}
		for _, attribute := range node.Attribute {
			if attribute.G == nil {
				continue
			}
			if result = swaysRank; node.GetOpType() == "Loop" {
				w.loopBody(attribute.G, maps.Clone(sways))
			} else {
				w.graph(attribute.G, maps.Clone(sways), true)
			}
		}
		known := slices.Contains([]string{"", "ai.onnx", "ai.onnx.ml", "com.microsoft"}, node.GetDomain())
		if result != swaysNothing && (!known || rankFollowsData(node, inputs)) {
			result = swaysRank
		}
		w.noteValues(node)
		if guard := guards[node.GetOpType()]; guard != nil && known {
			c := &checks{guarding: w, node: node, sways: sways}
			guard(c)
			guarded = append(guarded, c.finish()...)
		}
		for _, output := range node.Output {
			sways[output] = result
		}
		guarded = append(guarded, node)
		if known {
			guarded = append(guarded, w.boundEmpty(node)...)
		}
	}
	return guarded
}

// rankFollowsData reports whether a node's result can have any rank although its inputs' ranks are fixed.
func rankFollowsData(node *onnxpb.Node, inputs map[string]*onnxpb.ValueInfo) bool {
	switch node.GetOpType() {
	case "SequenceAt":
		return true
	case "Squeeze":
		if len(node.Attribute) == 0 && (len(node.Input) < 2 || node.Input[1] == "") {
			return true
		}
	case "Reshape", "Expand", "Unsqueeze", "ConstantOfShape":
	default:
		return false
	}
	// The last input lists the axes, and it may be the caller's own.
	return len(node.Input) > 0 && inputs[node.Input[len(node.Input)-1]] != nil
}

// failedCheck finds in a run's error what [checks.op] named a node.
var failedCheck = regexp.MustCompile(`guard \d+: (.*?)' Status Message`)

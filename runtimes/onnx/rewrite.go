package onnx

import (
	"slices"
	"strconv"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/onnx/internal/rowflow"
)

// classes are the keys of a probability map, in the order of its columns.
type classes struct {
	labels  []string
	numeric bool
}

// unzipMap makes an output that ZipMap would turn into a sequence of maps stay
// the [N, classes] matrix it was. That also saves building the maps.
func (g *graph) unzipMap(output *onnxpb.ValueInfo) (_ classes, found bool) {
	main := g.Model.Graph
	at := slices.IndexFunc(main.Node, func(n *onnxpb.Node) bool {
		return n.GetOpType() == "ZipMap" && n.GetDomain() == "ai.onnx.ml" && slices.Contains(n.Output, output.GetName())
	})
	if at < 0 {
		return classes{}, false
	}
	node := main.Node[at]
	var keys classes
	for _, attribute := range node.Attribute {
		for _, label := range attribute.Strings {
			keys.labels = append(keys.labels, string(label))
		}
		for _, label := range attribute.Ints {
			keys.labels, keys.numeric = append(keys.labels, strconv.FormatInt(label, 10)), true
		}
	}
	node.OpType, node.Domain, node.Attribute = new("Identity"), nil, nil
	output.Type = tensorType(int32(onnxpb.DataType_FLOAT), []int64{-1, int64(len(keys.labels))})
	main.ValueInfo = slices.DeleteFunc(main.ValueInfo, func(v *onnxpb.ValueInfo) bool { return v.GetName() == output.GetName() })
	g.Model.OpsetImport = withDefaultSet(g.Model.OpsetImport, anyVersion)
	g.Edited()
	return keys, true
}

// anyVersion of the standard operators suits a graph that had none.
const anyVersion = 13

func withDefaultSet(sets []*onnxpb.OperatorSet, version int64) []*onnxpb.OperatorSet {
	if slices.ContainsFunc(sets, (*onnxpb.OperatorSet).IsStandard) {
		return sets
	}
	return append(sets, &onnxpb.OperatorSet{Version: &version})
}

func tensorType(element int32, dims []int64) *onnxpb.Type {
	shape := &onnxpb.Shape{}
	for _, size := range dims {
		dim := &onnxpb.Shape_Dimension{}
		if size >= 0 {
			dim.Value = &onnxpb.Shape_Dimension_DimValue{DimValue: size}
		}
		shape.Dim = append(shape.Dim, dim)
	}
	return &onnxpb.Type{Value: &onnxpb.Type_TensorType{TensorType: &onnxpb.Type_Tensor{ElemType: &element, Shape: shape}}}
}

// splitSequences replaces an output that is a list of tensors of unequal shapes,
// which cannot be stacked, by NAME.0, NAME.1 and so on. It returns NAME for each of those.
func (g *graph) splitSequences(inputs []arrays.Port) (sequenceOf map[string]string) {
	if !g.Uses("SequenceConstruct") {
		return nil
	}
	options := rowflow.Options{Inputs: map[string][]int64{}, SharedScales: true}
	for _, port := range inputs {
		if !port.AnyRank && !port.Optional {
			options.Inputs[port.Name] = port.Shape
		}
	}
	main, flow, sequenceOf := g.Model.Graph, rowflow.Follow(g.Model, options), map[string]string{}
	var outputs []*onnxpb.ValueInfo
	for _, output := range main.Output {
		parts, shapes := g.unequalParts(output.GetName(), flow)
		if parts == nil {
			outputs = append(outputs, output)
		}
		element := output.GetType().GetSequenceType().GetElemType().GetTensorType().GetElemType()
		for i, part := range parts {
			name := output.GetName() + "." + strconv.Itoa(i)
			main.Node = append(main.Node, &onnxpb.Node{OpType: new("Identity"), Input: []string{part}, Output: []string{name}})
			outputs = append(outputs, &onnxpb.ValueInfo{Name: &name, Type: tensorType(element, shapes[i])})
			sequenceOf[name] = output.GetName()
			g.Edited()
		}
	}
	main.Output = outputs
	return sequenceOf
}

// unequalParts are the tensors of a sequence, if their shapes are known to differ.
func (g *graph) unequalParts(sequence string, flow *rowflow.Flow) (parts []string, shapes [][]int64) {
	for _, node := range slices.Backward(g.Model.Graph.Node) {
		switch {
		case !slices.Contains(node.Output, sequence):
		case node.GetOpType() == "Identity" && len(node.Input) == 1:
			sequence = node.Input[0]
		case node.GetOpType() == "SequenceConstruct":
			parts = node.Input
		}
	}
	differ := false
	for _, part := range parts {
		shape, known := flow.Shape(part)
		if !known {
			return nil, nil
		}
		shapes = append(shapes, shape)
		differ = differ || !slices.EqualFunc(shapes[0], shape, func(a, b int64) bool { return a == b || a == -1 || b == -1 })
	}
	if !differ {
		return nil, nil
	}
	return parts, shapes
}

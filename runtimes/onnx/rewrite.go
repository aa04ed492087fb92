package onnx

import (
	"slices"
	"strconv"

	"github.com/ortserve/ortserve/runtimes/internal/onnxpb"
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
	output.Type = &onnxpb.Type{Value: &onnxpb.Type_TensorType{TensorType: &onnxpb.Type_Tensor{
		ElemType: new(int32(onnxpb.DataType_FLOAT)),
		Shape: &onnxpb.Shape{Dim: []*onnxpb.Shape_Dimension{
			{}, {Value: &onnxpb.Shape_Dimension_DimValue{DimValue: int64(len(keys.labels))}},
		}},
	}}}
	main.ValueInfo = slices.DeleteFunc(main.ValueInfo, func(v *onnxpb.ValueInfo) bool { return v.GetName() == output.GetName() })
	isDefaultSet := func(set *onnxpb.OperatorSet) bool { return set.GetDomain() == "" || set.GetDomain() == "ai.onnx" }
	if !slices.ContainsFunc(g.Model.OpsetImport, isDefaultSet) {
		g.Model.OpsetImport = append(g.Model.OpsetImport, &onnxpb.OperatorSet{Version: new(int64(13))})
	}
	g.Edited()
	return keys, true
}

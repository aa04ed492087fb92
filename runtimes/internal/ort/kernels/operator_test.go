package kernels_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	v2 "github.com/ortserve/ortserve/v2"
)

// A model's folder may bring its converted graph, so no operator trusts its node.

// node is a graph of one operator. An input with no datatype is omitted.
type node struct {
	op     string
	with   map[string]int64
	inputs []v2.Tensor
}

func zeros(shape ...int64) v2.Tensor {
	count := int64(1)
	for _, size := range shape {
		count *= size
	}
	return v2.NewTensor("", shape, make([]float32, count))
}

func words(shape ...int64) v2.Tensor {
	tensor := zeros(shape...)
	tensor.Datatype = v2.Int32
	return tensor
}

func indices(values ...int32) v2.Tensor { return v2.NewTensor("", []int64{int64(len(values))}, values) }

func declared(name string, element onnxpb.DataType) *onnxpb.ValueInfo {
	tensor := &onnxpb.Type_Tensor{ElemType: new(int32(element))}
	return &onnxpb.ValueInfo{Name: &name, Type: &onnxpb.Type{Value: &onnxpb.Type_TensorType{TensorType: tensor}}}
}

func (n node) run(s subject) error {
	operator, result := &onnxpb.Node{Domain: new("ortserve"), OpType: &n.op, Output: []string{"y"}}, onnxpb.DataType_FLOAT
	if n.op == "Quantize" {
		result = onnxpb.DataType_UINT8
	}
	for name, value := range n.with {
		operator.Attribute = append(operator.Attribute, &onnxpb.Attribute{Name: &name, Type: onnxpb.Attribute_INT.Enum(), I: &value})
	}
	graph := &onnxpb.Graph{Name: &n.op, Node: []*onnxpb.Node{operator}, Output: []*onnxpb.ValueInfo{declared("y", result)}}
	var inputs []v2.Tensor
	for i, input := range n.inputs {
		if element, given := map[v2.Datatype]onnxpb.DataType{v2.FP32: onnxpb.DataType_FLOAT, v2.Int32: onnxpb.DataType_INT32, v2.Uint8: onnxpb.DataType_UINT8}[input.Datatype]; given {
			input.Name = "x" + strconv.Itoa(i)
			graph.Input, inputs = append(graph.Input, declared(input.Name, element)), append(inputs, input)
		}
		operator.Input = append(operator.Input, input.Name)
	}
	model, err := proto.Marshal(&onnxpb.Model{
		IrVersion: new(int64(10)), Graph: graph,
		OpsetImport: []*onnxpb.OperatorSet{{Version: new(int64(22))}, {Domain: new("ortserve"), Version: new(int64(1))}},
	})
	require.NoError(s, err)
	session, err := ort.OpenBytes(model, s.options)
	if err != nil {
		return err
	}
	defer session.Close()
	_, err = session.Run(s.Context(), inputs, []string{"y"})
	return err
}

func TestOnlyASessionThatAsksHasTheOperators(t *testing.T) {
	eachInstructionSet(t, "", func(t *testing.T) {
		norm := node{op: "Norm", inputs: []v2.Tensor{zeros(2, 8), {}, zeros(8)}}
		require.NoError(t, norm.run(newSubject(t, true, 0)))
		require.ErrorContains(t, norm.run(newSubject(t, false, 0)), "not a registered function/op")
	})
}

func TestMalformedNodesFailTheRun(t *testing.T) {
	sequence := func(x v2.Tensor, more ...v2.Tensor) node {
		return node{"SequenceAttention", map[string]int64{"heads": 2}, slices.Concat([]v2.Tensor{x, x, x}, more)}
	}
	outputs := map[string]int64{"outputs": 32, "format": int64(onnxpb.DataType_BFLOAT16)}
	eachInstructionSet(t, "", func(t *testing.T) {
		s := newSubject(t, true, 0)
		for _, c := range []struct {
			node
			want string
		}{
			{node{"Norm", nil, []v2.Tensor{zeros(2, 8), zeros(), zeros(8)}}, "no scalar"},
			{node{"Norm", nil, []v2.Tensor{zeros(2, 8), {}, zeros(8), zeros()}}, "no scalar"},
			{node{"Norm", nil, []v2.Tensor{zeros(2, 8), zeros(2, 8), zeros(8)}}, "job.norm.sum"},
			{node{"Norm", nil, []v2.Tensor{zeros(2, 8), {}, zeros(7)}}, "gain->elements"},
			{node{"Product", outputs, []v2.Tensor{zeros(2, 8)}}, "weights->rank"},
			{node{"Product", outputs, []v2.Tensor{zeros(2, 8), words(2, 1, 8, 16)}}, "x->shape[1] == inputs"},
			{node{"Product", map[string]int64{"outputs": 32}, []v2.Tensor{zeros(2, 8), words(2, 1, 8, 16)}}, "format =="},
			{node{"PanelRows", outputs, []v2.Tensor{words(1, 1, 4, 16), indices(0)}}, "weights->shape[0] == 2"},
			{node{"PanelRows", outputs, []v2.Tensor{words(2, 1, 4, 16), indices(32)}}, "token < c->with.outputs"},
			{node{"Product", outputs, []v2.Tensor{zeros(2, 8), words(2, 2, 4, 16)}}, "panels == parts"},
			{node{"Product", outputs, []v2.Tensor{zeros(2, 8), words(2, 1, 4, 16), zeros(31)}}, "bias->elements"},
			{node{"Quantize", nil, []v2.Tensor{zeros(2, 0)}}, "x->shape[1] > 0"},
			{sequence(zeros(3, 0)), "queries->elements > 0"},
			{sequence(zeros(3, 8), indices(2, 2)), "total == tokens"},
			{sequence(zeros(3, 8), indices(4, -1)), "length_of[i] > 0"},
			{sequence(zeros(3, 8), v2.Tensor{}, zeros(2, 3, 2)), "bias->elements"},
		} {
			require.ErrorContains(t, c.run(s), c.want)
		}
	})
}

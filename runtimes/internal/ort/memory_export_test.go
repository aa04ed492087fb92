package ort

import (
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// CopyByGraph copies within a CPU buffer, by binding two views of it to a graph.
func CopyByGraph(buffer *Buffer, to, from int, bytes int64) error {
	session, err := openIdentity()
	if err != nil {
		return err
	}
	defer session.Close()
	binding, err := session.NewBinding()
	if err != nil {
		return err
	}
	defer binding.Close()
	return errors.Join(
		binding.Input("from", Region{buffer, from, onnxpb.DataType_UINT8, []int64{bytes}}),
		binding.Output("to", Region{buffer, to, onnxpb.DataType_UINT8, []int64{bytes}}),
		binding.Run())
}

func openIdentity() (*Session, error) {
	bytes := &onnxpb.Type{Value: &onnxpb.Type_TensorType{
		TensorType: &onnxpb.Type_Tensor{ElemType: new(int32(onnxpb.DataType_UINT8))},
	}}
	model, err := proto.Marshal(&onnxpb.Model{
		IrVersion:   new(int64(10)),
		OpsetImport: []*onnxpb.OperatorSet{{Version: new(int64(21))}},
		Graph: &onnxpb.Graph{
			Name:   new("copy"),
			Input:  []*onnxpb.ValueInfo{{Name: new("from"), Type: bytes}},
			Output: []*onnxpb.ValueInfo{{Name: new("to"), Type: bytes}},
			Node:   []*onnxpb.Node{{OpType: new("Identity"), Input: []string{"from"}, Output: []string{"to"}}},
		},
	})
	if err != nil {
		return nil, err
	}
	return OpenBytes(model, SessionOptions{})
}

package ort_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

func TestAMatrixMayComeBackWider(t *testing.T) {
	_, err := ort.Start(t.Context(), orttest.Source(t), "cpu")
	require.NoError(t, err)
	floats := &onnxpb.Type{Value: &onnxpb.Type_TensorType{TensorType: &onnxpb.Type_Tensor{ElemType: new(int32(onnxpb.DataType_FLOAT))}}}
	axis := &onnxpb.Attribute{Name: new("axis"), Type: onnxpb.Attribute_INT.Enum(), I: new(int64(1))}
	model, err := proto.Marshal(&onnxpb.Model{
		IrVersion: new(int64(10)), OpsetImport: []*onnxpb.OperatorSet{{Version: new(int64(21))}},
		Graph: &onnxpb.Graph{
			Name: new("twice"), Input: []*onnxpb.ValueInfo{{Name: new("x"), Type: floats}}, Output: []*onnxpb.ValueInfo{{Name: new("y"), Type: floats}},
			Node: []*onnxpb.Node{{OpType: new("Concat"), Input: []string{"x", "x"}, Output: []string{"y"}, Attribute: []*onnxpb.Attribute{axis}}},
		},
	})
	require.NoError(t, err)
	session, err := ort.OpenBytes(model, ort.SessionOptions{})
	require.NoError(t, err)
	defer session.Close()
	got, err := session.RunMatrix("x", "y", []float32{1, 2, 3, 4}, 2, 4)
	require.NoError(t, err)
	assert.Equal(t, []float32{1, 2, 1, 2, 3, 4, 3, 4}, got)
}

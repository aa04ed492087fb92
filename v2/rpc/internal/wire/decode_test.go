package wire

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

// FuzzGRPCRequest checks that any bytes are either refused as the caller's
// fault or become tensors that survive both encodings.
func FuzzGRPCRequest(f *testing.F) {
	for _, t := range []v2.Tensor{
		v2.NewTensor("x", []int64{2}, []bool{true, false}),
		v2.NewTensor("x", []int64{-1, 1}, []int8{-128, 127}),
		v2.NewTensor("x", []int64{1}, []uint16{65535}),
		v2.NewTensor("x", nil, []float32{0.5}),
		v2.NewTensor("x", []int64{0}, []int64{}),
		v2.NewBytesTensor("x", []int64{1}, []string{"", "text"}),
		{Name: "x", Datatype: v2.FP16, Data: []byte{0, 0x3c}},
	} {
		for _, raw := range []bool{false, true} {
			wire, err := EncodeRequest(&v2.InferRequest{Inputs: []v2.Tensor{t}, Parameters: v2.Parameters{"p": 0.5}}, raw)
			require.NoError(f, err)
			data, err := proto.Marshal(wire)
			require.NoError(f, err)
			f.Add(data)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = DecodePart(data, "m")
		var wire pb.ModelInferRequest
		var req *v2.InferRequest
		err := Unmarshal(data, &wire, 1<<20, func(int64) error { return nil })
		if err == nil {
			req, err = DecodeRequest(&wire, 32)
		}
		if err != nil {
			require.Contains(t, []v2.Kind{v2.Invalid, v2.TooLarge}, v2.KindOf(err))
			return
		}
		for _, raw := range []bool{false, true} {
			reply, err := EncodeResponse(&v2.InferResponse{Parameters: req.Parameters, Outputs: req.Inputs}, raw)
			require.NoError(t, err)
			data, err := proto.Marshal(reply)
			require.NoError(t, err)
			require.NoError(t, proto.Unmarshal(data, reply))
			resp, err := DecodeResponse(reply)
			require.NoError(t, err)
			// As text, a NaN equals itself.
			require.Equal(t, fmt.Sprintf("%#v", req.Parameters), fmt.Sprintf("%#v", resp.Parameters))
			require.Len(t, resp.Outputs, len(req.Inputs))
			for i, want := range req.Inputs {
				require.Equal(t, want.Shape, resp.Outputs[i].Shape)
				// Typed contents have one spelling of true.
				if want.Datatype != v2.Bool || raw {
					require.True(t, bytes.Equal(want.Data, resp.Outputs[i].Data))
				}
			}
		}
	})
}

func TestDecodePart(t *testing.T) {
	marshal := func(message proto.Message) []byte {
		data, err := proto.Marshal(message)
		require.NoError(t, err)
		return data
	}
	for name, reply := range map[string]proto.Message{
		"Triton's":               &pb.ModelStreamInferResponse{InferResponse: &pb.ModelInferResponse{ModelVersion: "1"}},
		"MLServer's, bare":       &pb.ModelInferResponse{ModelName: "m", ModelVersion: "1"},
		"MLServer's, by a proxy": &pb.ModelInferResponse{ModelName: "m_1", ModelVersion: "1", Id: "7"},
	} {
		part, err := DecodePart(marshal(reply), "m")
		require.NoError(t, err, name)
		require.Equal(t, "1", part.ModelVersion, name)
	}
	_, err := DecodePart(marshal(&pb.ModelStreamInferResponse{ErrorMessage: "no such model", InferResponse: &pb.ModelInferResponse{Id: "7"}}), "m")
	require.EqualError(t, err, "no such model")
}

func TestDecodeMLServersIndexState(t *testing.T) {
	require.Equal(t, v2.StateReady, DecodeIndexEntry(&pb.RepositoryIndexResponse_ModelIndex{State: "State.READY"}).State)
}

func TestWideContentsAreNotCopied(t *testing.T) {
	values := []float32{1, 2}
	tensor := v2.Tensor{Datatype: v2.FP32}
	var err error
	tensor.Data, err = decodeContents(tensor, &pb.InferTensorContents{Fp32Contents: values})
	require.NoError(t, err)
	contents, err := encodeContents(tensor)
	require.NoError(t, err)
	require.Same(t, &values[0], &contents.Fp32Contents[0])
}

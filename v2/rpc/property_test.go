package rpc_test

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"pgregory.net/rapid"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rpc"
)

var anyParameters = rapid.MapOfN(rapid.String(), rapid.OneOf(
	rapid.Bool().AsAny(), rapid.String().AsAny(), rapid.Int64().AsAny(), rapid.Float64().AsAny(), rapid.Uint64Min(math.MaxInt64+1).AsAny(),
), 1, 4)

var anyTensor = rapid.Custom(func(t *rapid.T) v2.Tensor {
	tensor := v2.Tensor{
		Name: rapid.String().Draw(t, "name"),
		Datatype: rapid.SampledFrom([]v2.Datatype{
			v2.Bool, v2.Uint8, v2.Uint16, v2.Uint32, v2.Uint64, v2.Int8, v2.Int16, v2.Int32, v2.Int64, v2.FP16, v2.BF16, v2.FP32, v2.FP64, v2.Bytes,
		}).Draw(t, "datatype"),
		Shape:      rapid.SliceOfN(rapid.Int64(), 0, 4).Draw(t, "shape"),
		Parameters: anyParameters.Draw(t, "parameters"),
	}
	switch tensor.Datatype {
	case v2.Bool:
		tensor.Data = rapid.SliceOf(rapid.ByteMax(1)).Draw(t, "data")
	case v2.Bytes:
		tensor.Data = v2.NewBytesTensor("", nil, rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "data")).Data
	default:
		tensor.Data = v2.NewTensor("", nil, rapid.SliceOf(rapid.Uint64()).Draw(t, "data")).Data
	}
	// Some span the steps in which a message is read.
	size := rapid.SampledFrom([]int{0, 0, 0, 100 << 10}).Draw(t, "size")
	tensor.Data = bytes.Repeat(tensor.Data, 1+size/(len(tensor.Data)+1))
	return tensor
})

func TestTensorsAndParametersRoundTrip(t *testing.T) {
	conn := serve(t, echo{}, rpc.Options{})
	clients := []*rpc.Client{
		rpc.NewClient(conn), rpc.NewClient(conn, rpc.WithTypedContents()), rpc.NewClient(conn, rpc.WithCallOptions(grpc.UseCompressor("deflate"))),
	}
	rapid.Check(t, func(r *rapid.T) {
		req := &v2.InferRequest{Parameters: anyParameters.Draw(r, "parameters"), Inputs: rapid.SliceOfN(anyTensor, 1, 3).Draw(r, "inputs")}
		resp, err := rapid.SampledFrom(clients).Draw(r, "client").Infer(t.Context(), req)
		require.NoError(r, err)
		require.Equal(r, req.Parameters, resp.Parameters)
		require.Len(r, resp.Outputs, len(req.Inputs))
		for i, want := range req.Inputs {
			got := resp.Outputs[i]
			require.True(r, bytes.Equal(want.Data, got.Data), "data of tensor %d", i)
			got.Data = want.Data
			require.Equal(r, want, got)
		}
	})
}

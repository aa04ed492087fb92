package rpc_test

import (
	"context"
	"encoding/hex"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
	"github.com/ortserve/ortserve/v2/rpc"
)

// spellings give two values of each datatype as typed contents and as the
// protocol's little-endian bytes.
var spellings = []struct {
	datatype string
	typed    *contents
	raw      string
}{
	{"BOOL", &contents{BoolContents: []bool{true, false}}, "0100"},
	{"INT8", &contents{IntContents: []int32{-128, 127}}, "807f"},
	{"INT16", &contents{IntContents: []int32{-32768, 32767}}, "0080ff7f"},
	{"INT32", &contents{IntContents: []int32{math.MinInt32, 1}}, "0000008001000000"},
	{"INT64", &contents{Int64Contents: []int64{math.MinInt64, 1<<53 + 1}}, "00000000000000800100000000002000"},
	{"UINT8", &contents{UintContents: []uint32{0, 255}}, "00ff"},
	{"UINT16", &contents{UintContents: []uint32{1, 65535}}, "0100ffff"},
	{"UINT32", &contents{UintContents: []uint32{1, math.MaxUint32}}, "01000000ffffffff"},
	{"UINT64", &contents{Uint64Contents: []uint64{1, math.MaxUint64}}, "0100000000000000ffffffffffffffff"},
	{"FP32", &contents{Fp32Contents: []float32{1, float32(math.Inf(-1))}}, "0000803f000080ff"},
	{"FP64", &contents{Fp64Contents: []float64{1, -2}}, "000000000000f03f00000000000000c0"},
	{"BYTES", &contents{BytesContents: [][]byte{{}, {0xff, 0}}}, "0000000002000000ff00"},
	{"FP16", nil, "003c017e"},
	{"BF16", nil, "803fc17f"},
}

func TestRepliesMirrorTheRequest(t *testing.T) {
	requests := make(chan *v2.InferRequest, 1)
	client := stub(t, recording(requests), rpc.Options{})
	for _, s := range spellings {
		data, err := hex.DecodeString(s.raw)
		require.NoError(t, err)
		want := []v2.Tensor{{Name: "x", Datatype: v2.Datatype(s.datatype), Shape: []int64{2}, Data: data}}
		t.Run(s.datatype+" raw", func(t *testing.T) {
			reply, err := client.ModelInfer(t.Context(), rawRequest(s.datatype, data))
			require.NoError(t, err)
			assert.Equal(t, want, (<-requests).Inputs)
			assert.Equal(t, [][]byte{data}, reply.GetRawOutputContents())
			assert.Nil(t, reply.GetOutputs()[0].GetContents())
		})
		if s.typed == nil {
			continue
		}
		t.Run(s.datatype+" typed", func(t *testing.T) {
			reply, err := client.ModelInfer(t.Context(), typedRequest(s.datatype, s.typed))
			require.NoError(t, err)
			assert.Equal(t, want, (<-requests).Inputs)
			assert.Empty(t, reply.GetRawOutputContents())
			assert.True(t, proto.Equal(s.typed, reply.GetOutputs()[0].GetContents()), "%v", reply)
		})
	}
}

func TestRawRepliesToTypedRequests(t *testing.T) {
	req := typedRequest("INT8", &contents{IntContents: []int32{1, -1}})
	t.Run("by option", func(t *testing.T) {
		reply, err := stub(t, echo{}, rpc.Options{RawOutputs: true}).ModelInfer(t.Context(), req)
		require.NoError(t, err)
		assert.Equal(t, [][]byte{{1, 0xff}}, reply.GetRawOutputContents())
	})
	for _, half := range []v2.Datatype{v2.FP16, v2.BF16} {
		t.Run("beside "+string(half), func(t *testing.T) {
			service := inferFunc{infer: func(_ context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
				return &v2.InferResponse{Outputs: append(req.Inputs, v2.Tensor{Datatype: half, Data: []byte{0, 0x3c}})}, nil
			}}
			reply, err := stub(t, service, rpc.Options{}).ModelInfer(t.Context(), req)
			require.NoError(t, err)
			assert.Equal(t, [][]byte{{1, 0xff}, {0, 0x3c}}, reply.GetRawOutputContents())
		})
	}
}

func TestMalformedTensorsAreRefused(t *testing.T) {
	mixed := rawRequest("INT8", []byte{1, 2})
	mixed.Inputs = append(mixed.Inputs, &input{Name: "y", Datatype: "INT8", Contents: &contents{IntContents: []int32{1}}})
	deep := rawRequest("INT8", []byte{1})
	deep.Inputs[0].Shape = []int64{1, 1, 1, 1, 1}
	client := stub(t, failing(assert.AnError), rpc.Options{Limits: v2.Limits{MaxTensorRank: 4}})
	for message, req := range map[string]*pb.ModelInferRequest{
		"element 1 is 128, which is out of range for INT8":     typedRequest("INT8", &contents{IntContents: []int32{0, 128}}),
		"element 0 is -129, which is out of range for INT8":    typedRequest("INT8", &contents{IntContents: []int32{-129}}),
		"element 0 is -32769, which is out of range for INT16": typedRequest("INT16", &contents{IntContents: []int32{-32769}}),
		"element 0 is 256, which is out of range for UINT8":    typedRequest("UINT8", &contents{UintContents: []uint32{256}}),
		"element 0 is 65536, which is out of range for UINT16": typedRequest("UINT16", &contents{UintContents: []uint32{65536}}),
		"go in fp32_contents, not fp64_contents":               typedRequest("FP32", &contents{Fp64Contents: []float64{1}}),
		"go in int_contents, not int64_contents":               typedRequest("INT32", &contents{IntContents: []int32{1}, Int64Contents: []int64{1}}),
		"send raw contents in place of fp32_contents":          typedRequest("FP16", &contents{Fp32Contents: []float32{1}}),
		`input "x": unknown datatype "STRING"`:                 typedRequest("STRING", nil),
		`input "y" has int_contents beside raw_input_contents`: mixed,
		"raw_input_contents has 2 entries for 1 inputs":        rawRequest("INT8", []byte{1}, []byte{2}),
		"raw_input_contents has 1 entries for 0 inputs":        {RawInputContents: [][]byte{{1}}},
		"not a whole number of 4-byte FP32 elements":           rawRequest("FP32", []byte{1, 2, 3}),
		"BYTES element 0 is cut off":                           rawRequest("BYTES", []byte("no length")),
		"5 dimensions, over the limit of 4":                    deep,
	} {
		t.Run(message, func(t *testing.T) {
			_, err := client.ModelInfer(t.Context(), req)
			requireStatus(t, err, codes.InvalidArgument, message)
		})
	}
}

func TestShapesAreLeftToTheService(t *testing.T) {
	requests := make(chan *v2.InferRequest, 1)
	conn := serve(t, recording(requests), rpc.Options{})
	for name, tensor := range map[string]v2.Tensor{
		"two texts in shape [1]": v2.NewBytesTensor("x", []int64{1}, []string{"a", "b"}),
		"a variable dimension":   v2.NewTensor("x", []int64{-1, 2}, []uint8{1, 2, 3, 4}),
		"a scalar":               v2.NewTensor("x", []int64{}, []float32{1}),
		"no elements":            v2.NewTensor("x", []int64{0, 3}, []int64{}),
	} {
		for _, options := range [][]rpc.ClientOption{nil, {rpc.WithTypedContents()}} {
			resp, err := rpc.NewClient(conn, options...).Infer(t.Context(), &v2.InferRequest{Inputs: []v2.Tensor{tensor}})
			require.NoError(t, err, name)
			for _, got := range []v2.Tensor{(<-requests).Inputs[0], resp.Outputs[0]} {
				assert.Equal(t, tensor.Shape, got.Shape, name)
				assert.Equal(t, string(tensor.Data), string(got.Data), name)
			}
		}
	}
}

func TestMalformedOutputIsTheServersFault(t *testing.T) {
	service := inferFunc{infer: func(context.Context, *v2.InferRequest) (*v2.InferResponse, error) {
		return &v2.InferResponse{Outputs: []v2.Tensor{{Name: "y", Datatype: v2.Bytes, Data: []byte{9, 0, 0, 0}}}}, nil
	}}
	_, err := stub(t, service, rpc.Options{}).ModelInfer(t.Context(), &pb.ModelInferRequest{})
	requireStatus(t, err, codes.Internal, `"y"`)
}

func TestParameterKinds(t *testing.T) {
	requests := make(chan *v2.InferRequest, 1)
	params := map[string]*pb.InferParameter{
		"bool":   {ParameterChoice: &pb.InferParameter_BoolParam{}},
		"int":    {ParameterChoice: &pb.InferParameter_Int64Param{Int64Param: -3}},
		"string": {ParameterChoice: &pb.InferParameter_StringParam{StringParam: "é"}},
		"double": {ParameterChoice: &pb.InferParameter_DoubleParam{DoubleParam: 0.7}},
		"small":  {ParameterChoice: &pb.InferParameter_Uint64Param{Uint64Param: 5}},
		"large":  {ParameterChoice: &pb.InferParameter_Uint64Param{Uint64Param: math.MaxUint64}},
		"unset":  {},
	}
	reply, err := stub(t, recording(requests), rpc.Options{}).ModelInfer(t.Context(), &pb.ModelInferRequest{
		Parameters: params,
		Inputs:     []*input{{Name: "x", Datatype: "INT8", Parameters: params}},
		Outputs:    []*pb.ModelInferRequest_InferRequestedOutputTensor{{Name: "y", Parameters: params}},
	})
	require.NoError(t, err)
	want := v2.Parameters{
		"bool": false, "int": int64(-3), "string": "é", "double": 0.7, "small": int64(5), "large": uint64(math.MaxUint64), "unset": nil,
	}
	req := <-requests
	assert.Equal(t, want, req.Parameters)
	assert.Equal(t, want, req.Inputs[0].Parameters)
	assert.Equal(t, []v2.RequestedOutput{{Name: "y", Parameters: want}}, req.Outputs)

	for _, got := range []map[string]*pb.InferParameter{reply.GetParameters(), reply.GetOutputs()[0].GetParameters()} {
		assert.IsType(t, &pb.InferParameter_BoolParam{}, got["bool"].GetParameterChoice())
		assert.Equal(t, int64(5), got["small"].GetInt64Param())
		assert.Equal(t, &pb.InferParameter_DoubleParam{DoubleParam: 0.7}, got["double"].GetParameterChoice())
		assert.Equal(t, uint64(math.MaxUint64), got["large"].GetUint64Param())
	}
}

func TestClientParameters(t *testing.T) {
	requests := make(chan *v2.InferRequest, 1)
	conn := serve(t, recording(requests), rpc.Options{})
	req := &v2.InferRequest{Parameters: v2.Parameters{
		"int": 20, "float": 0.5, "seed": uint64(1 << 63), "stop": []any{"</s>", "\n"}, "extra": map[string]any{"a": nil},
	}}
	want := v2.Parameters{"int": int64(20), "float": 0.5, "seed": uint64(1 << 63), "stop": `["</s>","\n"]`, "extra": `{"a":null}`}
	_, err := rpc.NewClient(conn).Infer(t.Context(), req)
	require.NoError(t, err)
	assert.Equal(t, want, (<-requests).Parameters)

	_, err = rpc.NewClient(conn).Infer(t.Context(), &v2.InferRequest{Fields: v2.Parameters{"inference_kwargs": nil}})
	require.ErrorContains(t, err, "inference_kwargs")
	assert.Equal(t, v2.Invalid, v2.KindOf(err))
}

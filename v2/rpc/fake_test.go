package rpc_test

import (
	"context"
	"log/slog"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
	"github.com/ortserve/ortserve/v2/rpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// echo is a Service with no extensions, whose outputs are its inputs.
type echo struct{}

func (echo) ServerLive(context.Context) (bool, error)  { return true, nil }
func (echo) ServerReady(context.Context) (bool, error) { return true, nil }

func (echo) ServerMetadata(context.Context) (*v2.ServerMetadata, error) {
	return &v2.ServerMetadata{Name: "echo", Version: "1.2.3", Extensions: []string{"statistics"}}, nil
}

func (echo) ModelReady(_ context.Context, name, version string) (bool, error) {
	return name == "echo" && version == "2", nil
}

func (echo) ModelMetadata(_ context.Context, name, version string) (*v2.ModelMetadata, error) {
	return &v2.ModelMetadata{
		Name:     name,
		Versions: []string{version},
		Platform: "onnx",
		Inputs:   []v2.TensorMetadata{{Name: "x", Datatype: v2.Bytes, Shape: []int64{-1, 2}, Parameters: v2.Parameters{"content_type": "str"}}},
		Outputs:  []v2.TensorMetadata{{Name: "y", Datatype: v2.FP16, Shape: []int64{}}},
	}, nil
}

func (echo) Infer(_ context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	return &v2.InferResponse{
		ModelName: req.ModelName, ModelVersion: req.ModelVersion, ID: req.ID, Parameters: req.Parameters, Outputs: req.Inputs,
	}, nil
}

// inferFunc is a Service that answers inference calls with a function.
type inferFunc struct {
	echo
	infer func(context.Context, *v2.InferRequest) (*v2.InferResponse, error)
}

func (f inferFunc) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	return f.infer(ctx, req)
}

func failing(err error) v2.Service {
	return inferFunc{infer: func(context.Context, *v2.InferRequest) (*v2.InferResponse, error) { return nil, err }}
}

// recording passes on each request that it echoes.
func recording(requests chan<- *v2.InferRequest) v2.Service {
	return inferFunc{infer: func(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
		requests <- req
		return echo{}.Infer(ctx, req)
	}}
}

func serve(t *testing.T, service v2.Service, options rpc.Options, extra ...grpc.ServerOption) *grpc.ClientConn {
	t.Helper()
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	return connect(t, rpc.NewServer(service, options, extra...))
}

func connect(t *testing.T, server *grpc.Server) *grpc.ClientConn {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func stub(t *testing.T, service v2.Service, options rpc.Options) pb.GRPCInferenceServiceClient {
	t.Helper()
	return pb.NewGRPCInferenceServiceClient(serve(t, service, options))
}

func requireStatus(t *testing.T, err error, code codes.Code, fragments ...string) {
	t.Helper()
	require.Equal(t, code, status.Code(err), "%v", err)
	for _, fragment := range fragments {
		require.Contains(t, status.Convert(err).Message(), fragment)
	}
}

type (
	input    = pb.ModelInferRequest_InferInputTensor
	contents = pb.InferTensorContents
)

func typedRequest(datatype string, values *contents) *pb.ModelInferRequest {
	return &pb.ModelInferRequest{ModelName: "m", Inputs: []*input{{Name: "x", Datatype: datatype, Shape: []int64{2}, Contents: values}}}
}

func rawRequest(datatype string, data ...[]byte) *pb.ModelInferRequest {
	req := typedRequest(datatype, nil)
	req.RawInputContents = data
	return req
}

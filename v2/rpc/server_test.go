package rpc_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/emptypb"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
	"github.com/ortserve/ortserve/v2/rpc"
)

func TestHealthAndMetadataCalls(t *testing.T) {
	ctx, client := t.Context(), rpc.NewClient(serve(t, echo{}, rpc.Options{}))
	must := func(ok bool, err error) bool {
		require.NoError(t, err)
		return ok
	}
	assert.True(t, must(client.ServerLive(ctx)))
	assert.True(t, must(client.ServerReady(ctx)))
	assert.True(t, must(client.ModelReady(ctx, "echo", "2")))
	assert.False(t, must(client.ModelReady(ctx, "echo", "1")))

	server, err := client.ServerMetadata(ctx)
	require.NoError(t, err)
	wantServer, _ := echo{}.ServerMetadata(ctx)
	assert.Equal(t, wantServer, server)

	model, err := client.ModelMetadata(ctx, "m", "3")
	require.NoError(t, err)
	wantModel, _ := echo{}.ModelMetadata(ctx, "m", "3")
	assert.Equal(t, wantModel, model)
}

func TestErrorKindsCrossTheWire(t *testing.T) {
	for kind, code := range map[v2.Kind]codes.Code{
		v2.Internal: codes.Internal, v2.Invalid: codes.InvalidArgument, v2.NotFound: codes.NotFound,
		v2.NotReady: codes.Unavailable, v2.Overloaded: codes.ResourceExhausted, v2.TooLarge: codes.ResourceExhausted,
		v2.Forbidden: codes.PermissionDenied, v2.Unimplemented: codes.Unimplemented,
		v2.Canceled: codes.Canceled, v2.TimedOut: codes.DeadlineExceeded,
	} {
		// A client is a Service, so a second server can relay the first.
		relay := rpc.NewClient(serve(t, failing(v2.Errorf(kind, "100%% é")), rpc.Options{}))
		client := rpc.NewClient(serve(t, relay, rpc.Options{}))
		_, unaryErr := client.Infer(t.Context(), &v2.InferRequest{})
		for _, err := range []error{unaryErr, client.InferStream(t.Context(), &v2.InferRequest{}, nil)} {
			require.EqualError(t, err, "100% é")
			assert.Equal(t, kind, v2.KindOf(err))
			assert.Equal(t, code, status.Code(err))
		}
	}
}

func TestClientReadsOtherServersErrors(t *testing.T) {
	for err, kind := range map[error]v2.Kind{
		status.Error(codes.FailedPrecondition, "bad payload"):                              v2.Invalid,
		status.Error(codes.Unauthenticated, "no key"):                                      v2.Forbidden,
		status.Error(codes.Unknown, ""):                                                    v2.Internal,
		status.Error(codes.ResourceExhausted, "Received message larger than max (5 vs 4)"): v2.TooLarge,
	} {
		_, got := rpc.NewClient(serve(t, failing(err), rpc.Options{})).Infer(t.Context(), &v2.InferRequest{})
		assert.Equal(t, kind, v2.KindOf(got), err)
		assert.NotEmpty(t, got.Error())
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := rpc.NewClient(serve(t, echo{}, rpc.Options{})).ServerLive(ctx)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestErrorTextAlwaysArrives(t *testing.T) {
	service := failing(v2.Errorf(v2.TooLarge, "the cause \xff%s, the fix", strings.Repeat("語", 100_000)))
	_, err := stub(t, service, rpc.Options{}).ModelInfer(t.Context(), &pb.ModelInferRequest{})
	requireStatus(t, err, codes.ResourceExhausted, "the cause \uFFFD語", "語 [...] 語", "語, the fix")
	assert.Less(t, len(status.Convert(err).Message()), 2000)
}

func TestPanicFailsOneCall(t *testing.T) {
	var log bytes.Buffer
	var observed []codes.Code
	service := inferFunc{infer: func(context.Context, *v2.InferRequest) (*v2.InferResponse, error) { panic("private detail") }}
	interceptor := func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		switch info.FullMethod {
		case pb.GRPCInferenceService_ServerReady_FullMethodName:
			panic("in an interceptor")
		case pb.GRPCInferenceService_ServerMetadata_FullMethodName:
			return nil, v2.Errorf(v2.Forbidden, "no key")
		}
		reply, err := handler(ctx, req)
		observed = append(observed, status.Code(err))
		return reply, err
	}
	options := rpc.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}
	client := rpc.NewClient(serve(t, service, options, grpc.ChainUnaryInterceptor(interceptor)))

	_, err := client.Infer(t.Context(), &v2.InferRequest{})
	requireStatus(t, err, codes.Internal)
	assert.NotContains(t, err.Error(), "private detail")
	assert.Contains(t, log.String(), "private detail")
	requireStatus(t, client.InferStream(t.Context(), &v2.InferRequest{}, nil), codes.Internal)
	_, err = client.ServerReady(t.Context())
	requireStatus(t, err, codes.Internal)
	_, err = client.ServerMetadata(t.Context())
	requireStatus(t, err, codes.PermissionDenied, "no key")
	_, err = client.ServerLive(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []codes.Code{codes.Internal, codes.OK}, observed)
}

func TestLargeMessagesPassByDefault(t *testing.T) {
	conn := serve(t, echo{}, rpc.Options{})
	tensor := v2.NewTensor("x", []int64{11 << 20}, bytes.Repeat([]byte{7}, 11<<20))
	for _, compressor := range []string{"identity", "gzip", "deflate"} {
		client := rpc.NewClient(conn, rpc.WithCallOptions(grpc.UseCompressor(compressor)))
		resp, err := client.Infer(t.Context(), &v2.InferRequest{Inputs: []v2.Tensor{tensor}})
		require.NoError(t, err, compressor)
		assert.True(t, bytes.Equal(tensor.Data, resp.Outputs[0].Data), compressor)
	}
}

func TestSizeLimit(t *testing.T) {
	request := func(n int) *pb.ModelInferRequest { return rawRequest("UINT8", make([]byte, n)) }
	const fits = 10_000
	client := stub(t, echo{}, rpc.Options{Limits: v2.Limits{MaxRequestBytes: int64(proto.Size(request(fits)))}})
	for _, compressor := range []string{"identity", "gzip", "deflate"} {
		t.Run(compressor, func(t *testing.T) {
			for _, n := range []int{fits + 1, 4 << 20} {
				_, err := client.ModelInfer(t.Context(), request(n), grpc.UseCompressor(compressor))
				requireStatus(t, err, codes.ResourceExhausted, "limit of 10021", "--max-request-bytes")

				stream, err := client.ModelStreamInfer(t.Context(), grpc.UseCompressor(compressor))
				require.NoError(t, err)
				require.NoError(t, stream.Send(request(fits)))
				require.NoError(t, stream.Send(request(n)))
				_, err = stream.Recv()
				require.NoError(t, err, "the earlier request is still answered")
				_, err = stream.Recv()
				requireStatus(t, err, codes.ResourceExhausted, "--max-request-bytes")
			}
			_, err := client.ModelInfer(t.Context(), request(fits), grpc.UseCompressor(compressor))
			require.NoError(t, err)
		})
	}
	t.Run("empty tensors", func(t *testing.T) {
		_, err := client.ModelInfer(t.Context(), &pb.ModelInferRequest{Inputs: slices.Repeat([]*input{{}}, 5000)})
		requireStatus(t, err, codes.ResourceExhausted, "too many tensors", "--max-request-bytes")
	})
}

func TestMalformedMessageIsTheCallersFault(t *testing.T) {
	conn := serve(t, echo{}, rpc.Options{})
	for name, wire := range map[string]string{"cut off": "\x0a\x05ab", "a name that is not UTF-8": "\x0a\x01\xff"} {
		var req emptypb.Empty
		req.ProtoReflect().SetUnknown([]byte(wire))
		err := conn.Invoke(t.Context(), pb.GRPCInferenceService_ModelInfer_FullMethodName, &req, new(pb.ModelInferResponse))
		t.Run(name, func(t *testing.T) { requireStatus(t, err, codes.InvalidArgument, "not a valid ModelInferRequest") })
	}
}

func TestCloudEventTrailers(t *testing.T) {
	client := stub(t, echo{}, rpc.Options{})
	for id, want := range map[string][]string{"42": {"42"}, "é\r\n%": {"%C3%A9%0D%0A%25"}, "": nil, strings.Repeat("é", 400): nil} {
		var trailers metadata.MD
		reply, err := client.ModelInfer(t.Context(), &pb.ModelInferRequest{ModelName: "iris", Id: id}, grpc.Trailer(&trailers))
		require.NoError(t, err)
		assert.Equal(t, id, reply.GetId())
		assert.Equal(t, want, trailers.Get("Ce-Id"))
		assert.Equal(t, want, trailers.Get("Ce-Requestid"))
		assert.Equal(t, []string{"iris"}, trailers.Get("Ce-Modelid"))
		assert.Equal(t, []string{"io.seldon.serving.inference.response"}, trailers.Get("Ce-Type"))
	}
}

func TestCancellationReachesTheService(t *testing.T) {
	for name, call := range map[string]func(context.Context, *rpc.Client) error{
		"unary": func(ctx context.Context, c *rpc.Client) error {
			_, err := c.Infer(ctx, &v2.InferRequest{})
			return err
		},
		"stream": func(ctx context.Context, c *rpc.Client) error { return c.InferStream(ctx, &v2.InferRequest{}, nil) },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		stopped := make(chan error)
		service := inferFunc{infer: func(ctx context.Context, _ *v2.InferRequest) (*v2.InferResponse, error) {
			cancel()
			<-ctx.Done()
			stopped <- ctx.Err()
			return nil, ctx.Err()
		}}
		require.ErrorIs(t, call(ctx, rpc.NewClient(serve(t, service, rpc.Options{}))), context.Canceled, name)
		require.ErrorIs(t, <-stopped, context.Canceled, name)
	}
}

type starting struct {
	echo
	ready atomic.Bool
}

func (s *starting) ServerReady(context.Context) (bool, error) {
	if !s.ready.Load() {
		return false, errors.New("loading")
	}
	return true, nil
}

func TestStandardHealthService(t *testing.T) {
	service := new(starting)
	client := healthpb.NewHealthClient(serve(t, service, rpc.Options{}))
	const serving, notServing = healthpb.HealthCheckResponse_SERVING, healthpb.HealthCheckResponse_NOT_SERVING
	list, err := client.List(t.Context(), &healthpb.HealthListRequest{})
	require.NoError(t, err)
	for name, want := range map[string]healthpb.HealthCheckResponse_ServingStatus{
		"": notServing, "readiness": notServing, "inference.GRPCInferenceService": notServing, "liveness": serving,
	} {
		reply, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{Service: name})
		require.NoError(t, err)
		assert.Equal(t, want, reply.GetStatus(), name)
		assert.Equal(t, want, list.GetStatuses()[name].GetStatus(), name)
	}
	_, err = client.Check(t.Context(), &healthpb.HealthCheckRequest{Service: "other"})
	requireStatus(t, err, codes.NotFound)

	watch, err := client.Watch(t.Context(), &healthpb.HealthCheckRequest{})
	require.NoError(t, err)
	for _, want := range []healthpb.HealthCheckResponse_ServingStatus{notServing, serving} {
		reply, err := watch.Recv()
		require.NoError(t, err)
		assert.Equal(t, want, reply.GetStatus())
		service.ready.Store(true)
	}
}

func TestReflectionDescribesTheStreamFormat(t *testing.T) {
	for format, want := range map[rpc.StreamFormat]string{
		rpc.StreamTriton: ".inference.ModelStreamInferResponse", rpc.StreamMLServer: ".inference.ModelInferResponse",
	} {
		stream, err := reflectionpb.NewServerReflectionClient(serve(t, echo{}, rpc.Options{StreamFormat: format})).ServerReflectionInfo(t.Context())
		require.NoError(t, err)
		replies := map[string]string{}
		for _, service := range []string{"inference.GRPCInferenceService", "inference.model_repository.ModelRepositoryService", "grpc.health.v1.Health"} {
			require.NoError(t, stream.Send(&reflectionpb.ServerReflectionRequest{
				MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service},
			}))
			reply, err := stream.Recv()
			require.NoError(t, err)
			require.Nil(t, reply.GetErrorResponse())
			var file descriptorpb.FileDescriptorProto
			require.NoError(t, proto.Unmarshal(reply.GetFileDescriptorResponse().GetFileDescriptorProto()[0], &file))
			for _, method := range file.GetService()[0].GetMethod() {
				replies[method.GetName()] = method.GetOutputType()
			}
		}
		assert.Equal(t, want, replies["ModelStreamInfer"])
	}
}

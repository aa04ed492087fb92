package rpc_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/types/known/emptypb"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
	"github.com/ortserve/ortserve/v2/internal/inflight"
	"github.com/ortserve/ortserve/v2/rpc"
)

// budgetOfOne has room for one request of 1 MiB, and requireRoom waits until
// all of it is free.
func budgetOfOne(t *testing.T) (options rpc.Options, requireRoom func()) {
	options.Limits.Memory = v2.NewRequestMemory(5 << 20)
	return options, func() {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		hold := (*inflight.Budget)(options.Limits.Memory).Hold()
		defer hold.Release()
		require.NoError(t, hold.Await(ctx, 5<<20/8*7))
	}
}

func TestStreamsWaitForMemory(t *testing.T) {
	for name, c := range map[string]struct {
		streams int
		request *pb.ModelInferRequest
	}{
		"for each other": {4, rawRequest("UINT8", make([]byte, 1<<20))},
		// The next request's bytes fit beside this one, but its integers do not.
		"once decoded": {1, typedRequest("INT64", &contents{Int64Contents: make([]int64, 1<<17)})},
	} {
		t.Run(name, func(t *testing.T) {
			options, requireRoom := budgetOfOne(t)
			client := stub(t, echo{}, options)
			const count = 8
			var streams sync.WaitGroup
			for range c.streams {
				stream, err := client.ModelStreamInfer(t.Context())
				require.NoError(t, err)
				streams.Go(func() {
					for range count {
						_ = stream.Send(c.request)
					}
				})
				streams.Go(func() {
					for range count {
						reply, err := stream.Recv()
						assert.NoError(t, err)
						assert.Len(t, reply.GetInferResponse().GetOutputs(), 1)
					}
				})
			}
			streams.Wait()
			requireRoom()
		})
	}
}

// leaveUnread returns once a reply of 1 MiB waits for a client of its own to read it.
func leaveUnread(ctx context.Context, t *testing.T, target, method, compressor string) (*grpc.ClientConn, grpc.ClientStream) {
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(64<<10))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	call, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, method, grpc.UseCompressor(compressor))
	require.NoError(t, err)
	require.NoError(t, call.SendMsg(rawRequest("UINT8", make([]byte, 1<<20))))
	// Headers leave with the reply, after a unary request has been released.
	_, err = call.Header()
	require.NoError(t, err)
	return conn, call
}

func TestUnreadReplyStaysCharged(t *testing.T) {
	for ending, compressor := range map[string]string{"read": "gzip", "cancel": "identity", "disconnect": "deflate"} {
		t.Run(ending, func(t *testing.T) {
			options, requireRoom := budgetOfOne(t)
			options.Limits.StreamTimeout = time.Hour
			other := serve(t, echo{}, options)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			conn, call := leaveUnread(ctx, t, other.Target(), pb.GRPCInferenceService_ModelInfer_FullMethodName, compressor)

			client := pb.NewGRPCInferenceServiceClient(other)
			_, err := client.ModelInfer(t.Context(), rawRequest("UINT8", make([]byte, 1<<20)))
			requireStatus(t, err, codes.ResourceExhausted, "--max-request-memory")
			_, err = client.ModelInfer(t.Context(), rawRequest("UINT8", []byte{1}))
			require.NoError(t, err)

			switch ending {
			case "read":
				require.NoError(t, call.RecvMsg(new(pb.ModelInferResponse)))
			case "cancel":
				cancel()
			default:
				require.NoError(t, conn.Close())
			}
			requireRoom()
		})
	}
}

func TestUnreadReplyClosesItsConnection(t *testing.T) {
	for _, method := range []string{pb.GRPCInferenceService_ModelInfer_FullMethodName, pb.GRPCInferenceService_ModelStreamInfer_FullMethodName} {
		options, requireRoom := budgetOfOne(t)
		options.Limits.StreamTimeout = 50 * time.Millisecond
		_, call := leaveUnread(t.Context(), t, serve(t, echo{}, options).Target(), method, "gzip")
		requireRoom()
		requireStatus(t, call.RecvMsg(new(emptypb.Empty)), codes.Unavailable)
	}
}

func TestPeerKeepsItsAuthInfo(t *testing.T) {
	_, want, err := insecure.NewCredentials().ServerHandshake(nil)
	require.NoError(t, err)
	_, err = stub(t, inferFunc{infer: func(ctx context.Context, _ *v2.InferRequest) (*v2.InferResponse, error) {
		caller, _ := peer.FromContext(ctx)
		assert.Equal(t, want, caller.AuthInfo)
		return &v2.InferResponse{}, nil
	}}, rpc.Options{}).ModelInfer(t.Context(), &pb.ModelInferRequest{})
	require.NoError(t, err)
}

func TestSmallPartsAreChargedAsDecoded(t *testing.T) {
	options, requireRoom := budgetOfOne(t)
	client := stub(t, echo{}, options)
	for _, req := range []*pb.ModelInferRequest{
		typedRequest("INT64", &contents{Int64Contents: make([]int64, 1<<18)}),
		typedRequest("BYTES", &contents{BytesContents: make([][]byte, 1<<17)}),
		rawRequest("BYTES", make([]byte, 1<<18)),
	} {
		_, err := client.ModelInfer(t.Context(), req)
		requireStatus(t, err, codes.ResourceExhausted, "once decoded", "--max-request-memory")
	}
	requireRoom()
}

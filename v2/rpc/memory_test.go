package rpc_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"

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
		require.NoError(t, (*inflight.Budget)(options.Limits.Memory).Await(ctx, 5<<20/8*7/4))
	}
}

func TestStreamWaitsForMemory(t *testing.T) {
	options, requireRoom := budgetOfOne(t)
	stream, err := stub(t, echo{}, options).ModelStreamInfer(t.Context())
	require.NoError(t, err)
	const count = 8
	go func() {
		for range count {
			_ = stream.Send(rawRequest("UINT8", make([]byte, 1<<20)))
		}
	}()
	for range count {
		reply, err := stream.Recv()
		require.NoError(t, err)
		require.Len(t, reply.GetInferResponse().GetRawOutputContents()[0], 1<<20)
	}
	requireRoom()
}

func TestUnreadReplyStaysCharged(t *testing.T) {
	for _, ending := range []string{"read", "cancel", "disconnect"} {
		t.Run(ending, func(t *testing.T) {
			options, requireRoom := budgetOfOne(t)
			other := serve(t, echo{}, options)
			conn, err := grpc.NewClient(other.Target(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(64<<10))
			require.NoError(t, err)
			defer conn.Close()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			call, err := conn.NewStream(ctx, &grpc.StreamDesc{}, pb.GRPCInferenceService_ModelInfer_FullMethodName)
			require.NoError(t, err)
			large := rawRequest("UINT8", make([]byte, 1<<20))
			require.NoError(t, call.SendMsg(large))
			// Headers leave with the reply, after the request has been released.
			_, err = call.Header()
			require.NoError(t, err)

			client := pb.NewGRPCInferenceServiceClient(other)
			_, err = client.ModelInfer(t.Context(), large)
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

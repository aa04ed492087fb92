package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
	"github.com/ortserve/ortserve/v2/rpc"
)

var formats = []rpc.StreamFormat{rpc.StreamTriton, rpc.StreamMLServer}

// streamFunc is a Streamer whose function says texts, one to a part.
type streamFunc struct {
	echo
	stream func(ctx context.Context, req *v2.InferRequest, say func(string) error) error
}

func (f streamFunc) InferStream(ctx context.Context, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	return f.stream(ctx, req, func(text string) error {
		tensor := v2.NewBytesTensor("text", []int64{1}, []string{text})
		defer clear(tensor.Data)
		return send(&v2.InferResponse{ModelName: req.ModelName, ID: req.ID, Parameters: req.Parameters, Outputs: []v2.Tensor{tensor}})
	})
}

// reciter says each word of the request's id, and fails at "fail" or "panic".
var reciter = streamFunc{stream: func(_ context.Context, req *v2.InferRequest, say func(string) error) error {
	for word := range strings.FieldsSeq(req.ID) {
		switch word {
		case "fail":
			return v2.Errorf(v2.Invalid, "bad \xff")
		case "panic":
			panic(word)
		}
		if err := say(word); err != nil {
			return err
		}
	}
	return nil
}}

// call sends requests on one stream and closes its sending side.
func call(ctx context.Context, t *testing.T, service v2.Service, options rpc.Options, requests ...*pb.ModelInferRequest) *replies {
	t.Helper()
	stream, err := stub(t, service, options).ModelStreamInfer(ctx)
	require.NoError(t, err)
	go func() {
		for _, req := range requests {
			// A failure shows in the stream's status.
			_ = stream.Send(req)
		}
		_ = stream.CloseSend()
	}()
	return &replies{stream, options.StreamFormat}
}

func withIDs(ids ...string) (requests []*pb.ModelInferRequest) {
	for _, id := range ids {
		requests = append(requests, &pb.ModelInferRequest{ModelName: "m", Id: id})
	}
	return requests
}

type replies struct {
	pb.GRPCInferenceService_ModelStreamInferClient
	format rpc.StreamFormat
}

// next gives a reply as its text or its error, with "." if it is marked final.
func (r *replies) next() (string, error) {
	reply := &pb.ModelStreamInferResponse{InferResponse: new(pb.ModelInferResponse)}
	var err error
	if r.format == rpc.StreamMLServer {
		err = r.RecvMsg(reply.InferResponse)
	} else {
		reply, err = r.Recv()
	}
	var text string
	if message := reply.GetErrorMessage(); message != "" {
		text = fmt.Sprintf("%s: %.14s", reply.GetInferResponse().GetId(), message)
	}
	for _, output := range reply.GetInferResponse().GetOutputs() {
		text = string(output.GetContents().GetBytesContents()[0])
	}
	if reply.GetInferResponse().GetParameters()["triton_final_response"].GetBoolParam() {
		text += "."
	}
	return text, err
}

func (r *replies) all() (texts []string, err error) {
	for {
		text, err := r.next()
		if errors.Is(err, io.EOF) {
			return texts, nil
		} else if err != nil {
			return texts, err
		}
		texts = append(texts, text)
	}
}

func TestStreamReplies(t *testing.T) {
	emptyFinal := withIDs("a b")
	emptyFinal[0].Parameters = map[string]*pb.InferParameter{
		"triton_enable_empty_final_response": {ParameterChoice: &pb.InferParameter_BoolParam{BoolParam: true}},
	}
	for name, c := range map[string]struct {
		format   rpc.StreamFormat
		requests []*pb.ModelInferRequest
		want     []string
		code     codes.Code
	}{
		"no request":                 {"", nil, nil, codes.OK},
		"the last part is final":     {"", withIDs("a b c"), []string{"a", "b", "c."}, codes.OK},
		"an empty final on request":  {"", emptyFinal, []string{"a", "b", "."}, codes.OK},
		"an empty final if no parts": {"", withIDs(""), []string{"."}, codes.OK},
		"an error after a part":      {"", withIDs("a fail"), []string{"a", "a fail: bad \uFFFD."}, codes.OK},
		"errors fail one request": {
			"", withIDs("fail", "panic", "b"), []string{"fail: bad \uFFFD.", "panic: internal error.", "b."}, codes.OK,
		},
		"a malformed request": {
			"", append([]*pb.ModelInferRequest{typedRequest("TEXT", nil)}, withIDs("b")...), []string{`: input "x": unk.`, "b."}, codes.OK,
		},
		"MLServer's has no final":         {rpc.StreamMLServer, emptyFinal, []string{"a", "b"}, codes.OK},
		"MLServer's ends at first error":  {rpc.StreamMLServer, withIDs("a", "b", "fail", "c"), []string{"a", "b"}, codes.InvalidArgument},
		"MLServer's ends at first panic":  {rpc.StreamMLServer, withIDs("a panic"), []string{"a"}, codes.Internal},
		"MLServer's with a silent answer": {rpc.StreamMLServer, withIDs("", "a"), []string{"a"}, codes.OK},
	} {
		t.Run(name, func(t *testing.T) {
			texts, err := call(t.Context(), t, reciter, rpc.Options{StreamFormat: c.format}, c.requests...).all()
			requireStatus(t, err, c.code)
			assert.Equal(t, c.want, texts)
		})
	}
}

func TestStreamErrorAsStatusOnRequest(t *testing.T) {
	ctx := metadata.AppendToOutgoingContext(t.Context(), "triton_grpc_error", "true")
	texts, err := call(ctx, t, reciter, rpc.Options{}, withIDs("a", "fail", "b")...).all()
	requireStatus(t, err, codes.InvalidArgument, "bad \uFFFD")
	assert.Equal(t, []string{"a."}, texts)
}

func TestStreamTrailers(t *testing.T) {
	stream := call(t.Context(), t, echo{}, rpc.Options{StreamFormat: rpc.StreamMLServer}, withIDs("1", "2")...)
	_, err := stream.all()
	require.NoError(t, err)
	assert.Equal(t, []string{"2"}, stream.Trailer().Get("Ce-Id"))
}

func TestStreamRunsRequestsTogetherAndAnswersInOrder(t *testing.T) {
	const n = 16
	for _, format := range formats {
		// Each request waits for the one after it, so the last finishes first.
		var ids []string
		done := make([]chan struct{}, n+1)
		for i := range done {
			ids, done[i] = append(ids, strconv.Itoa(i)), make(chan struct{})
		}
		close(done[n])
		service := streamFunc{stream: func(_ context.Context, req *v2.InferRequest, say func(string) error) error {
			i, _ := strconv.Atoi(req.ID)
			<-done[i+1]
			defer close(done[i])
			return say(req.ID)
		}}
		texts, err := call(t.Context(), t, service, rpc.Options{StreamFormat: format}, withIDs(ids[:n]...)...).all()
		require.NoError(t, err)
		assert.Equal(t, ids[:n], strings.Fields(strings.ReplaceAll(strings.Join(texts, " "), ".", "")), format)
	}
}

func TestGenerationDoesNotWaitItsTurn(t *testing.T) {
	for _, format := range formats {
		release := make(chan struct{})
		service := streamFunc{stream: func(ctx context.Context, req *v2.InferRequest, say func(string) error) error {
			if req.ID == "slow" {
				<-release
			}
			return reciter.stream(ctx, req, say)
		}}
		stream := call(t.Context(), t, service, rpc.Options{StreamFormat: format}, withIDs("slow", "a b", "single")...)
		for i, want := range []string{"a", "b", "slow", "single"} {
			text, err := stream.next()
			require.NoError(t, err)
			assert.Equal(t, want, strings.TrimSuffix(text, "."), format)
			if i == 1 {
				close(release)
			}
		}
	}
}

func TestStreamBoundsRequestsInFlight(t *testing.T) {
	for name, c := range map[string]struct{ bytes, most int }{"by number": {0, 64}, "by size": {300 << 10, 3}} {
		t.Run(name, func(t *testing.T) {
			var running, peak atomic.Int64
			var mutex sync.Mutex
			full := make(chan struct{})
			fill := sync.OnceFunc(func() { close(full) })
			service := inferFunc{infer: func(context.Context, *v2.InferRequest) (*v2.InferResponse, error) {
				mutex.Lock()
				peak.Store(max(peak.Load(), running.Add(1)))
				mutex.Unlock()
				defer running.Add(-1)
				if peak.Load() == int64(c.most) {
					// The pause gives a request past the bound its chance to start.
					time.AfterFunc(50*time.Millisecond, fill)
				}
				<-full
				return &v2.InferResponse{}, nil
			}}
			var requests []*pb.ModelInferRequest
			for range 3 * c.most {
				requests = append(requests, rawRequest("UINT8", make([]byte, c.bytes)))
			}
			texts, err := call(t.Context(), t, service, rpc.Options{Limits: v2.Limits{MaxRequestBytes: 1 << 20}}, requests...).all()
			require.NoError(t, err)
			assert.Len(t, texts, len(requests))
			assert.EqualValues(t, c.most, peak.Load())
		})
	}
}

func TestStalledReaderIsCutOff(t *testing.T) {
	for _, format := range formats {
		stopped := make(chan error)
		service := streamFunc{stream: func(_ context.Context, _ *v2.InferRequest, say func(string) error) error {
			for {
				if err := say(strings.Repeat("x", 32<<10)); err != nil {
					stopped <- err
					return err
				}
			}
		}}
		options := rpc.Options{StreamFormat: format, Limits: v2.Limits{StreamTimeout: 200 * time.Millisecond}}
		stream := call(t.Context(), t, service, options, withIDs("1", "2")...)
		require.Error(t, <-stopped)
		require.Error(t, <-stopped)
		_, err := stream.all()
		requireStatus(t, err, codes.DeadlineExceeded, "--stream-timeout")
	}
}

func TestStoppingEndsOpenStreams(t *testing.T) {
	stopping, started, release := make(chan struct{}), make(chan struct{}), make(chan struct{})
	service := streamFunc{stream: func(_ context.Context, _ *v2.InferRequest, say func(string) error) error {
		close(started)
		<-release
		return say("a")
	}}
	server := rpc.NewServer(service, rpc.Options{Stopping: stopping})
	conn := connect(t, server)
	watch, err := healthpb.NewHealthClient(conn).Watch(t.Context(), &healthpb.HealthCheckRequest{})
	require.NoError(t, err)
	_, err = watch.Recv()
	require.NoError(t, err)
	idle, err := pb.NewGRPCInferenceServiceClient(conn).ModelStreamInfer(t.Context())
	require.NoError(t, err)
	busy, err := pb.NewGRPCInferenceServiceClient(conn).ModelStreamInfer(t.Context())
	require.NoError(t, err)
	require.NoError(t, busy.Send(&pb.ModelInferRequest{}))
	<-started

	close(stopping)
	_, err = idle.Recv()
	requireStatus(t, err, codes.Unavailable, "shutting down")
	close(release)
	server.GracefulStop()
	texts, err := (&replies{busy, rpc.StreamTriton}).all()
	requireStatus(t, err, codes.Unavailable, "shutting down")
	assert.Equal(t, []string{"a."}, texts)
}

func TestClientReadsBothFormatsWithoutLag(t *testing.T) {
	for _, format := range formats {
		// The service goes on only once the client has the part before.
		heard := make(chan struct{})
		service := streamFunc{stream: func(_ context.Context, _ *v2.InferRequest, say func(string) error) error {
			for _, word := range []string{"a", "b"} {
				if err := say(word); err != nil {
					return err
				}
				<-heard
			}
			return nil
		}}
		var parts []v2.InferResponse
		client := rpc.NewClient(serve(t, service, rpc.Options{StreamFormat: format}))
		require.NoError(t, client.InferStream(t.Context(), &v2.InferRequest{ModelName: "m"}, func(part *v2.InferResponse) error {
			parts = append(parts, *part)
			heard <- struct{}{}
			return nil
		}))
		assert.Equal(t, []v2.InferResponse{
			{ModelName: "m", Outputs: []v2.Tensor{v2.NewBytesTensor("text", []int64{1}, []string{"a"})}},
			{ModelName: "m", Outputs: []v2.Tensor{v2.NewBytesTensor("text", []int64{1}, []string{"b"})}},
		}, parts, format)
	}
}

func TestClientStopsAtSendsError(t *testing.T) {
	stopped := make(chan struct{})
	service := streamFunc{stream: func(ctx context.Context, _ *v2.InferRequest, say func(string) error) error {
		defer close(stopped)
		err := say("a")
		<-ctx.Done()
		return err
	}}
	err := rpc.NewClient(serve(t, service, rpc.Options{})).InferStream(t.Context(), &v2.InferRequest{},
		func(*v2.InferResponse) error { return assert.AnError })
	require.Equal(t, assert.AnError, err)
	<-stopped
}

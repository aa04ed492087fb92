package rpc

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
	"github.com/ortserve/ortserve/v2/internal/inflight"
	"github.com/ortserve/ortserve/v2/rpc/internal/flow"
	"github.com/ortserve/ortserve/v2/rpc/internal/wire"
)

// Triton's names for the controls of a stream.
const (
	finalParameter      = "triton_final_response"
	emptyFinalParameter = "triton_enable_empty_final_response"
	statusErrorsHeader  = "triton_grpc_error"
)

// streamSlots is how many requests of one stream may run at once. A large one
// takes several slots, so that together they stay within the size limit.
const streamSlots = 64

// stopGrace lets in the requests that were on their way when the server began
// to stop.
const stopGrace = time.Second

var errStopping = v2.Errorf(v2.NotReady, "the server is shutting down: open a new stream")

// inferStream is one ModelStreamInfer call. Each request on it runs on its own
// goroutine, so that they can share a batch.
type inferStream struct {
	*server
	call grpc.ServerStream
	// inBandErrors is false when a request's error ends the stream.
	inBandErrors bool
	slots        *semaphore.Weighted
	// abort cancels every request, and its cause becomes the stream's status.
	abort context.CancelCauseFunc
	// abandon lets the call return while a write is blocked, which is the only
	// way to unblock it.
	abandon func()

	writing sync.Mutex
}

func (s *server) ModelStreamInfer(call pb.GRPCInferenceService_ModelStreamInferServer) error {
	ctx, abort := context.WithCancelCause(call.Context())
	defer abort(nil)
	flow.SendUncompressed(ctx)
	done := make(chan struct{})
	finish := sync.OnceFunc(func() { close(done) })
	stream := &inferStream{
		server:       s,
		call:         call,
		inBandErrors: s.StreamFormat != StreamMLServer && !slices.Contains(metadata.ValueFromIncomingContext(ctx, statusErrorsHeader), "true"),
		slots:        semaphore.NewWeighted(streamSlots),
		abort:        abort,
		abandon:      finish,
	}
	var running sync.WaitGroup
	last, err := stream.dispatch(ctx, &running)
	go func() {
		running.Wait()
		finish()
	}()
	<-done
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	if err == nil && last != nil {
		call.SetTrailer(wire.CloudEventTrailers(last.model, last.id))
	}
	return err
}

type heldRequest struct {
	request *pb.ModelInferRequest
	hold    *inflight.Hold
}

// dispatch starts the stream's requests, and returns the last once no more
// will come. A message that cannot be read leaves those before it running.
func (s *inferStream) dispatch(ctx context.Context, running *sync.WaitGroup) (last *exchange, err error) {
	requests, failed := make(chan heldRequest), make(chan error, 1)
	go func() {
		failed <- s.guard(ctx, streamMethod, func() error { return s.read(ctx, requests) })
	}()
	turn := make(chan struct{})
	close(turn)
	stopping := s.Stopping
	var stopped <-chan time.Time
	for {
		select {
		case <-stopping:
			stopping, stopped = nil, time.After(stopGrace)
		case <-stopped:
			return last, errStopping
		case <-ctx.Done():
			return last, ctx.Err()
		case err := <-failed:
			return last, err
		case held := <-requests:
			slots := min(1+int64(proto.Size(held.request))*streamSlots/s.Limits.MaxRequestBytes, streamSlots)
			if err := s.slots.Acquire(ctx, slots); err != nil {
				held.hold.Release()
				return last, err
			}
			e := newExchange(s, held.request, turn)
			last, turn = e, e.nextTurn
			running.Go(func() {
				defer s.slots.Release(slots)
				defer held.hold.Release()
				e.run(ctx, held.request, held.hold)
			})
		}
	}
}

// read stays blocked in RecvMsg until the caller sends or the call returns.
func (s *inferStream) read(ctx context.Context, requests chan<- heldRequest) error {
	for {
		req := heldRequest{new(pb.ModelInferRequest), (*inflight.Budget)(s.Limits.Memory).Hold()}
		if err := flow.Receive(s.call, req.request, req.hold); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			req.hold.Release()
			return err
		}
		select {
		case requests <- req:
		case <-ctx.Done():
			req.hold.Release()
			return ctx.Err()
		}
	}
}

// write sends one message. If that fails or stalls, the stream is over.
func (s *inferStream) write(ctx context.Context, message proto.Message) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	stall := time.AfterFunc(s.Limits.StreamTimeout, func() {
		s.abort(v2.Errorf(v2.TimedOut, "no reply on the stream was read for %s: read while sending, or raise --stream-timeout",
			s.Limits.StreamTimeout))
		s.abandon()
	})
	defer stall.Stop()
	// A reader gets as long again to learn why its stream ended.
	if err := s.call.SendMsg(flow.Charged(ctx, message, 2*min(s.Limits.StreamTimeout, math.MaxInt64/2))); err != nil {
		s.abort(err)
		return ctx.Err()
	}
	return nil
}

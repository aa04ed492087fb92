package rpc

import (
	"cmp"
	"context"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
	"github.com/ortserve/ortserve/v2/internal/inflight"
	"github.com/ortserve/ortserve/v2/rpc/internal/wire"
)

const streamMethod = pb.GRPCInferenceService_ModelStreamInfer_FullMethodName

// exchange is one request on a stream, and its replies.
//
// Requests with one reply are answered in the order they came, since a caller
// need not give them ids. A request with several replies waits for nobody.
type exchange struct {
	stream             *inferStream
	model, version, id string
	raw                bool
	// emptyFinal says that the end is marked by a reply with no outputs.
	emptyFinal bool

	// turn closes once every earlier request has begun to answer, and nextTurn
	// once this one has too.
	turn     <-chan struct{}
	nextTurn chan struct{}
	begun    bool
	// held is a reply kept back until it is known whether another follows.
	held *pb.ModelInferResponse
}

func newExchange(stream *inferStream, req *pb.ModelInferRequest, turn <-chan struct{}) *exchange {
	return &exchange{
		stream:     stream,
		model:      req.GetModelName(),
		version:    req.GetModelVersion(),
		id:         req.GetId(),
		raw:        stream.answersRaw(req),
		emptyFinal: stream.StreamFormat != StreamMLServer && req.GetParameters()[emptyFinalParameter].GetBoolParam(),
		turn:       turn,
		nextTurn:   make(chan struct{}),
	}
}

func (e *exchange) run(ctx context.Context, req *pb.ModelInferRequest, hold *inflight.Hold) {
	failure := e.stream.guard(ctx, streamMethod, func() error { return e.infer(ctx, req, hold) })
	if !e.begun {
		<-e.turn
	}
	if err := e.stream.guard(ctx, streamMethod, func() error { return e.finish(ctx, failure) }); err != nil {
		e.stream.abort(err)
	}
	e.passTurn()
	<-e.nextTurn
}

func (e *exchange) infer(ctx context.Context, message *pb.ModelInferRequest, hold *inflight.Hold) error {
	req, err := e.stream.decode(message, hold)
	if err != nil {
		return err
	}
	delete(req.Parameters, emptyFinalParameter)
	ctx = inflight.NewContext(ctx, hold)
	if streamer, ok := e.stream.service.(v2.Streamer); ok {
		return streamer.InferStream(ctx, req, func(part *v2.InferResponse) error { return e.send(ctx, part) })
	}
	resp, err := e.stream.service.Infer(ctx, req)
	if err != nil {
		return err
	}
	return e.send(ctx, resp)
}

func (e *exchange) send(ctx context.Context, part *v2.InferResponse) error {
	reply, err := wire.EncodeResponse(part, e.raw)
	if err != nil {
		return err
	}
	e.version, e.id = cmp.Or(reply.GetModelVersion(), e.version), cmp.Or(reply.GetId(), e.id)
	if err := e.flush(ctx, false); err != nil {
		return err
	}
	if e.marksLastReply() || !e.mayWrite() {
		// The service may reuse the part's memory once send returns.
		e.held = proto.CloneOf(reply)
		return ctx.Err()
	}
	return e.write(ctx, reply, false, "")
}

// marksLastReply reports whether the final flag goes on a reply with outputs.
func (e *exchange) marksLastReply() bool {
	return e.stream.StreamFormat != StreamMLServer && !e.emptyFinal
}

func (e *exchange) mayWrite() bool {
	select {
	case <-e.turn:
		return true
	default:
		return e.begun
	}
}

// finish writes what is left. Its error ends the stream.
func (e *exchange) finish(ctx context.Context, failure error) error {
	final := failure == nil && e.held != nil && e.marksLastReply()
	if err := e.flush(ctx, final); err != nil || final {
		return err
	}
	empty := &pb.ModelInferResponse{ModelName: e.model, ModelVersion: e.version, Id: e.id}
	switch {
	case failure != nil && e.stream.inBandErrors:
		st := status.Convert(failure)
		return e.write(ctx, empty, true, cmp.Or(wire.ValidText(st.Message()), st.Code().String()))
	case failure != nil, e.stream.StreamFormat == StreamMLServer:
		return failure
	default:
		return e.write(ctx, empty, true, "")
	}
}

func (e *exchange) flush(ctx context.Context, final bool) error {
	reply := e.held
	if reply == nil {
		return nil
	}
	e.held = nil
	return e.write(ctx, reply, final, "")
}

func (e *exchange) write(ctx context.Context, reply *pb.ModelInferResponse, final bool, errorMessage string) error {
	defer e.passTurn()
	if e.stream.StreamFormat == StreamMLServer {
		return e.stream.write(ctx, reply)
	}
	if reply.Parameters == nil {
		reply.Parameters = map[string]*pb.InferParameter{}
	}
	reply.Parameters[finalParameter] = wire.EncodeParameter(final)
	return e.stream.write(ctx, &pb.ModelStreamInferResponse{ErrorMessage: errorMessage, InferResponse: reply})
}

func (e *exchange) passTurn() {
	if e.begun {
		return
	}
	e.begun = true
	go func() {
		<-e.turn
		close(e.nextTurn)
	}()
}

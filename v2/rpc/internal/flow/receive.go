package flow

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
	"github.com/ortserve/ortserve/v2/internal/inflight"
	"github.com/ortserve/ortserve/v2/rpc/internal/wire"
)

// receiver reads requests in place of grpc-go's RecvMsg, which sends its own
// status before any handler or interceptor can: one that names no setting for
// a large message, and INTERNAL for a malformed one.
type receiver struct {
	maxBytes int64
	budget   *inflight.Budget
	timeout  time.Duration
}

func newReceiver(limits v2.Limits) receiver {
	return receiver{min(limits.MaxRequestBytes, math.MaxInt32), (*inflight.Budget)(limits.Memory), limits.BodyTimeout}
}

// Registrar registers services on Server, with their unary methods held to Limits.
type Registrar struct {
	Server *grpc.Server
	Limits v2.Limits
}

// RegisterService implements [grpc.ServiceRegistrar].
func (g Registrar) RegisterService(description *grpc.ServiceDesc, implementation any) {
	r, service := newReceiver(g.Limits), *description
	service.Methods = slices.Clone(service.Methods)
	for i, method := range service.Methods {
		service.Methods[i].Handler = func(server any, ctx context.Context, recv func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
			hold := r.budget.Hold()
			defer hold.Release()
			reply, err := method.Handler(server, inflight.NewContext(ctx, hold), func(message any) error {
				err := r.receive(ctx, heldRequest{Message: message.(proto.Message), hold: hold}, true, recv)
				if errors.Is(err, io.EOF) {
					return wire.EncodeError(v2.Errorf(v2.Invalid, "the call has no request message"))
				}
				return err
			}, interceptor)
			if message, ok := reply.(proto.Message); ok && err == nil {
				return chargedUnary(ctx, message, g.Limits.StreamTimeout), nil
			}
			return reply, err
		}
	}
	g.Server.RegisterService(&service, implementation)
}

func (r receiver) interceptStream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	// The others under "/grpc." are health and reflection.
	if info.FullMethod == pb.GRPCInferenceService_ModelStreamInfer_FullMethodName || strings.HasPrefix(info.FullMethod, "/grpc.") {
		stream = receivingStream{stream, r, !info.IsClientStream}
	}
	return handler(server, stream)
}

// heldRequest is a message to be read, and the hold that pays for it.
type heldRequest struct {
	proto.Message
	hold *inflight.Hold
	// waits is for a stream's requests, whose refusal would end it.
	waits bool
}

// charge raises the request's hold to cost.
func (h heldRequest) charge(ctx context.Context, cost int64) error {
	if h.waits {
		return h.hold.Await(ctx, cost)
	}
	return h.hold.Set(cost)
}

// Receive reads a stream's next request, and waits until hold can pay for it.
func Receive(stream grpc.ServerStream, request proto.Message, hold *inflight.Hold) error {
	return stream.RecvMsg(heldRequest{Message: request, hold: hold, waits: true})
}

type receivingStream struct {
	grpc.ServerStream
	receiver receiver
	// single says that the caller sends one message.
	single bool
}

func (s receivingStream) RecvMsg(message any) error {
	request, ok := message.(heldRequest)
	if !ok {
		request = heldRequest{Message: message.(proto.Message), hold: s.receiver.budget.Hold()}
		defer request.hold.Release()
	}
	return s.receiver.receive(s.Context(), request, s.single, s.ServerStream.RecvMsg)
}

// receive fails with a status, or with io.EOF after the caller's last message.
func (r receiver) receive(ctx context.Context, request heldRequest, single bool, fallback func(any) error) error {
	stream, ok := grpc.ServerTransportStreamFromContext(ctx).(transportStream)
	if !ok {
		return fallback(request.Message)
	}
	paced := &pacedStream{stream: stream, timeout: r.timeout}
	// A stream may rest between its messages.
	compressed, size, err := paced.readHeader(ctx, single)
	switch {
	case errors.Is(err, io.EOF):
		return io.EOF
	case err != nil:
	case size > r.maxBytes:
		err = v2.Errorf(v2.TooLarge, "the request has %d bytes, over the limit of %d: send less or raise --max-request-bytes", size, r.maxBytes)
	case !request.waits:
		err = r.budget.Expect(size)
	case size > inflight.Step:
		// Charged only as they arrived, streams would each take a part of the same room.
		err = request.charge(ctx, inflight.Cost(size))
	}
	if err == nil {
		err = r.read(ctx, paced, compressed, size, request)
	}
	if err != nil {
		request.hold.Release()
		return wire.EncodeError(err)
	}
	return nil
}

func (r receiver) read(ctx context.Context, paced *pacedStream, compressed bool, size int64, request heldRequest) error {
	var data mem.BufferSlice
	defer func() { data.Free() }()
	for arrived := int64(0); arrived < size; {
		step := min(size-arrived, inflight.Step)
		more, err := paced.read(ctx, int(step))
		if err != nil {
			return err
		}
		data, arrived = append(data, more...), arrived+step
		if err := request.hold.Receiving(arrived); err != nil {
			return err
		}
	}
	if compressed {
		plain, err := r.decompress(ctx, data, paced.stream.RecvCompress(), request)
		data.Free()
		if data = plain; err != nil {
			return err
		}
	}
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	data.Free()
	data = mem.BufferSlice{whole}
	return wire.Unmarshal(whole.ReadOnlyData(), request.Message, r.maxBytes, func(parsed int64) error {
		return request.charge(ctx, inflight.Cost(int64(whole.Len()))+parsed)
	})
}

// decompress returns what it has made so far along with any error.
func (r receiver) decompress(ctx context.Context, data mem.BufferSlice, algorithm string, request heldRequest) (plain mem.BufferSlice, err error) {
	compressor := encoding.GetCompressor(algorithm)
	if compressor == nil {
		return nil, v2.Errorf(v2.Invalid, "the request is marked as compressed: set grpc-encoding to gzip or deflate")
	}
	source := data.Reader()
	defer source.Close()
	reader, err := compressor.Decompress(source)
	if err != nil {
		return nil, v2.Errorf(v2.Invalid, "the request is not valid %s: %w", algorithm, err)
	}
	if closer, ok := reader.(io.Closer); ok {
		defer closer.Close()
	}
	for size := int64(0); ; {
		more, err := mem.ReadAll(io.LimitReader(reader, inflight.Step), mem.DefaultBufferPool())
		plain, size = append(plain, more...), size+int64(more.Len())
		switch {
		case err != nil:
			return plain, v2.Errorf(v2.Invalid, "the request is not valid %s: %w", algorithm, err)
		case size > r.maxBytes:
			return plain, v2.Errorf(v2.TooLarge,
				"the request is over the limit of %d bytes once decompressed: send less or raise --max-request-bytes", r.maxBytes)
		case more.Len() < inflight.Step:
			return plain, nil
		}
		if err := request.charge(ctx, inflight.Cost(max(size, int64(data.Len())))); err != nil {
			return plain, err
		}
	}
}

package rpc

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

// receiver reads requests in place of grpc-go's RecvMsg, which sends its own
// status before any handler or interceptor can: one that names no setting for
// a large message, and INTERNAL for a malformed one.
type receiver struct{ maxBytes int }

// wireStream is the part of grpc-go's transport stream that RecvMsg reads
// from. Should a release change it, RecvMsg takes over with the same size
// limit, and TestSizeLimit fails on the wording.
type wireStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
	RecvCompress() string
}

// wrapUnary returns service with its unary methods reading through r.
func (r receiver) wrapUnary(service grpc.ServiceDesc) *grpc.ServiceDesc {
	service.Methods = slices.Clone(service.Methods)
	for i, method := range service.Methods {
		service.Methods[i].Handler = func(server any, ctx context.Context, recv func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
			return method.Handler(server, ctx, func(message any) error {
				err := r.receive(ctx, message, recv)
				if errors.Is(err, io.EOF) {
					return encodeError(v2.Errorf(v2.Invalid, "the call has no request message"))
				}
				return err
			}, interceptor)
		}
	}
	return &service
}

func (r receiver) interceptStream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if info.FullMethod == pb.GRPCInferenceService_ModelStreamInfer_FullMethodName {
		stream = receivingStream{stream, r}
	}
	return handler(server, stream)
}

type receivingStream struct {
	grpc.ServerStream
	receiver receiver
}

func (s receivingStream) RecvMsg(message any) error {
	return s.receiver.receive(s.Context(), message, s.ServerStream.RecvMsg)
}

// receive fails with a status, or with io.EOF after the caller's last message.
func (r receiver) receive(ctx context.Context, message any, fallback func(any) error) error {
	stream, ok := grpc.ServerTransportStreamFromContext(ctx).(wireStream)
	if !ok {
		return fallback(message)
	}
	var header [5]byte // A compression flag and a length.
	err := stream.ReadMessageHeader(header[:])
	if errors.Is(err, io.EOF) {
		return io.EOF
	}
	if err != nil {
		return encodeError(interrupted(ctx, err))
	}
	data, err := r.read(ctx, stream, header[0] != 0, binary.BigEndian.Uint32(header[1:]))
	if err != nil {
		return encodeError(err)
	}
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	data.Free()
	defer buffer.Free()
	if err := r.unmarshal(buffer.ReadOnlyData(), message.(proto.Message)); err != nil {
		return encodeError(err)
	}
	return nil
}

func (r receiver) read(ctx context.Context, stream wireStream, compressed bool, size uint32) (mem.BufferSlice, error) {
	if int64(size) > int64(r.maxBytes) {
		return nil, v2.Errorf(v2.TooLarge, "the request has %d bytes, over the limit of %d: send less or raise --max-request-bytes",
			size, r.maxBytes)
	}
	data, err := stream.Read(int(size))
	if err != nil {
		return nil, interrupted(ctx, err)
	}
	if !compressed {
		return data, nil
	}
	defer data.Free()
	return r.decompress(data, stream.RecvCompress())
}

func interrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return v2.Errorf(v2.Invalid, "the request is cut off: %w", err)
}

func (r receiver) decompress(data mem.BufferSlice, algorithm string) (mem.BufferSlice, error) {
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
	plain, err := mem.ReadAll(io.LimitReader(reader, int64(r.maxBytes)+1), mem.DefaultBufferPool())
	switch {
	case err != nil:
		err = v2.Errorf(v2.Invalid, "the request is not valid %s: %w", algorithm, err)
	case plain.Len() > r.maxBytes:
		err = v2.Errorf(v2.TooLarge, "the request is over the limit of %d bytes once decompressed: send less or raise --max-request-bytes",
			r.maxBytes)
	default:
		return plain, nil
	}
	plain.Free()
	return nil, err
}

// An empty tensor or parameter is two bytes on the wire and about
// bytesPerMessage once parsed, so their number is held to the size limit too.
const (
	bytesPerMessage = 256
	minMessageLimit = 4096
)

func (r receiver) unmarshal(data []byte, message proto.Message) error {
	descriptor := message.ProtoReflect().Descriptor()
	if limit := max(r.maxBytes/bytesPerMessage, minMessageLimit); countMessages(data, descriptor) > limit {
		return v2.Errorf(v2.TooLarge, "the request has too many tensors and parameters (over %d parts): send fewer or raise --max-request-bytes",
			limit)
	}
	if err := proto.Unmarshal(data, message); err != nil {
		return v2.Errorf(v2.Invalid, "the request is not a valid %s: %w", descriptor.Name(), err)
	}
	return nil
}

// countMessages counts the messages nested in data, up to its first malformed
// field.
func countMessages(data []byte, descriptor protoreflect.MessageDescriptor) int {
	count := 0
	for number, value := range delimitedFields(data) {
		if field := descriptor.Fields().ByNumber(number); field != nil && field.Message() != nil {
			count += 1 + countMessages(value, field.Message())
		}
	}
	return count
}

// delimitedFields yields a message's strings, bytes and nested messages.
func delimitedFields(data []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for rest := data; len(rest) > 0; {
			number, wireType, size := protowire.ConsumeField(rest)
			if size < 0 {
				return
			}
			if wireType == protowire.BytesType {
				_, _, tagSize := protowire.ConsumeTag(rest)
				if value, _ := protowire.ConsumeBytes(rest[tagSize:]); !yield(number, value) {
					return
				}
			}
			rest = rest[size:]
		}
	}
}

package rpc

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

// InferStream runs a model on a stream of its own, and calls send for each
// part of the reply. It reads either [StreamFormat].
func (c *Client) InferStream(ctx context.Context, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	wire, err := encodeRequest(req, !c.typed)
	if err != nil {
		return err
	}
	if wire.Parameters == nil {
		wire.Parameters = map[string]*pb.InferParameter{}
	}
	// Without it, a server may keep each part back to learn if it is the last.
	wire.Parameters[emptyFinalParameter] = encodeParameter(true)
	// An error in the stream's status has a code; one in a reply has none.
	ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(ctx, statusErrorsHeader, "true"))
	defer cancel()
	stream, err := c.stub.ModelStreamInfer(ctx, c.callOptions...)
	if err != nil {
		return decodeError(err)
	}
	// After io.EOF, RecvMsg has the server's status.
	if err := stream.Send(wire); err != nil && !errors.Is(err, io.EOF) {
		return decodeError(err)
	}
	if err := stream.CloseSend(); err != nil {
		return decodeError(err)
	}
	for {
		var unparsed emptypb.Empty
		if err := stream.RecvMsg(&unparsed); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return decodeError(err)
		}
		part, err := decodePart(unparsed.ProtoReflect().GetUnknown(), req.ModelName)
		if err != nil {
			return err
		}
		final := part.Parameters[finalParameter] == true
		if delete(part.Parameters, finalParameter); len(part.Parameters) == 0 {
			part.Parameters = nil
		}
		if final && len(part.Outputs) == 0 && part.Parameters == nil {
			continue
		}
		if err := send(part); err != nil {
			return err
		}
	}
}

func decodePart(data []byte, model string) (*v2.InferResponse, error) {
	wrapped := &pb.ModelStreamInferResponse{InferResponse: new(pb.ModelInferResponse)}
	var target proto.Message = wrapped
	if isBareResponse(data, model) {
		target = wrapped.GetInferResponse()
	}
	if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(data, target); err != nil {
		return nil, v2.Errorf(v2.Internal, "the server's reply is malformed: %w", err)
	}
	if message := wrapped.GetErrorMessage(); message != "" {
		return nil, errors.New(message)
	}
	return decodeResponse(wrapped.GetInferResponse())
}

// isBareResponse tells MLServer's reply from Triton's, which has only two
// fields and an error where MLServer's has the model's name.
func isBareResponse(data []byte, model string) bool {
	for number, value := range fields(data) {
		if number > 2 && value != nil || number == 1 && string(value) == model {
			return true
		}
	}
	return false
}

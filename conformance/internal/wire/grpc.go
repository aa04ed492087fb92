package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/ortserve/ortserve/v2/inferencepb"
)

// Service is the protocol's gRPC service.
const Service = "inference.GRPCInferenceService"

// GRPC is the gRPC transport.
type GRPC struct {
	conn    *grpc.ClientConn
	options Options
	log     *Log
}

// NewGRPC makes a transport for host:port, with TLS if the options have it.
func NewGRPC(address string, options Options, log *Log) (*GRPC, error) {
	security := insecure.NewCredentials()
	if options.TLS != nil {
		security = credentials.NewTLS(options.TLS)
	}
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(security),
		grpc.WithAuthority(options.Header.Get("Host")),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)))
	if err != nil {
		return nil, err
	}
	return &GRPC{conn: conn, options: options, log: log}, nil
}

// Close drops the connection.
func (c *GRPC) Close() error { return c.conn.Close() }

func (c *GRPC) outgoing(ctx context.Context) (context.Context, context.CancelFunc) {
	md := metadata.MD{}
	for name, values := range c.options.Header {
		if name != "Host" {
			md.Append(name, values...)
		}
	}
	return context.WithTimeout(metadata.NewOutgoingContext(ctx, md), c.options.Timeout)
}

// Invoke makes a unary call to "service/method".
func (c *GRPC) Invoke(ctx context.Context, method string, req, reply proto.Message, options ...grpc.CallOption) error {
	ctx, cancel := c.outgoing(ctx)
	defer cancel()
	err := refusalOf(c.conn.Invoke(ctx, "/"+method, req, reply, options...))
	received := describeMessage("OK", reply)
	if err != nil {
		received = describeError(err)
	}
	c.log.record(describeMessage(path.Base(method), req), received)
	return err
}

// Converse sends requests on one stream, closes its sending side, and reads to
// the end. decode turns the bytes of each reply into a message.
func (c *GRPC) Converse(ctx context.Context, method string, requests []proto.Message, decode func([]byte) (proto.Message, error)) ([]proto.Message, error) {
	replies, err := c.converse(ctx, method, requests, decode)
	var sent, received []string
	for _, req := range requests {
		sent = append(sent, describeMessage(path.Base(method), req))
	}
	for _, reply := range replies {
		received = append(received, describeMessage("reply", reply))
	}
	c.log.record(strings.Join(sent, "\n"), strings.Join(append(received, describeError(err)), "\n"))
	return replies, err
}

func (c *GRPC) converse(ctx context.Context, method string, requests []proto.Message, decode func([]byte) (proto.Message, error)) ([]proto.Message, error) {
	ctx, cancel := c.outgoing(ctx)
	defer cancel()
	stream, err := c.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+method)
	if err != nil {
		return nil, refusalOf(err)
	}
	go func() {
		// The cause of a failed send comes out of RecvMsg.
		for _, req := range requests {
			if stream.SendMsg(req) != nil {
				return
			}
		}
		_ = stream.CloseSend()
	}()
	var replies []proto.Message
	for total := 0; total <= maxReplyBytes; {
		// Empty has no fields, so it keeps the whole message as unknown ones.
		var opaque emptypb.Empty
		if err := stream.RecvMsg(&opaque); errors.Is(err, io.EOF) {
			return replies, nil
		} else if err != nil {
			return replies, refusalOf(err)
		}
		data := opaque.ProtoReflect().GetUnknown()
		reply, err := decode(data)
		if err != nil {
			return replies, err
		}
		replies, total = append(replies, reply), total+len(data)+1
	}
	return replies, fmt.Errorf("the stream is over %d MiB", maxReplyBytes>>20)
}

// refusalOf tells the server's own statuses from those that the client
// library makes up when no answer comes.
func refusalOf(err error) error {
	switch s := status.Convert(err); s.Code() {
	case codes.OK:
		return nil
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		return fmt.Errorf("%s: %s", s.Code(), s.Message())
	default:
		return &Refusal{Code: s.Code(), Body: s.Message()}
	}
}

func describeError(err error) string {
	if err == nil {
		return "OK"
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Code.String() + ": " + refusal.Body
	}
	return err.Error()
}

func describeMessage(label string, message proto.Message) string {
	if size := proto.Size(message); size > 64*keptBytes {
		return fmt.Sprintf("%s (%d bytes)", label, size)
	}
	return label + " {" + prototext.MarshalOptions{}.Format(message) + "}"
}

// Call implements Transport.
func (c *GRPC) Call(ctx context.Context, op Op, model, version string) (Value, error) {
	method, req, reply := messages(op, model, version)
	if err := c.Invoke(ctx, Service+"/"+method, req, reply); err != nil {
		return Value{}, err
	}
	body := Value{messageValue(reply.ProtoReflect()), true}
	switch {
	case body.Get("live").Any == false, body.Get("ready").Any == false:
		return body, &Refusal{Code: codes.OK, Body: "the answer is false"}
	case op == ModelConfig:
		return body.Get("config"), nil
	case op == Index, op == ReadyIndex:
		return body.Get("models"), nil
	}
	return body, nil
}

func messages(op Op, model, version string) (method string, req, reply proto.Message) {
	switch op {
	case ServerLive:
		return "ServerLive", &inferencepb.ServerLiveRequest{}, &inferencepb.ServerLiveResponse{}
	case ServerReady:
		return "ServerReady", &inferencepb.ServerReadyRequest{}, &inferencepb.ServerReadyResponse{}
	case ModelReady:
		return "ModelReady", &inferencepb.ModelReadyRequest{Name: model, Version: version}, &inferencepb.ModelReadyResponse{}
	case ServerMetadata:
		return "ServerMetadata", &inferencepb.ServerMetadataRequest{}, &inferencepb.ServerMetadataResponse{}
	case ModelMetadata:
		return "ModelMetadata", &inferencepb.ModelMetadataRequest{Name: model, Version: version}, &inferencepb.ModelMetadataResponse{}
	case ModelConfig:
		return "ModelConfig", &inferencepb.ModelConfigRequest{Name: model, Version: version}, &inferencepb.ModelConfigResponse{}
	case ModelStatistics:
		return "ModelStatistics", &inferencepb.ModelStatisticsRequest{Name: model, Version: version}, &inferencepb.ModelStatisticsResponse{}
	case Load:
		return "RepositoryModelLoad", &inferencepb.RepositoryModelLoadRequest{ModelName: model}, &inferencepb.RepositoryModelLoadResponse{}
	case Unload:
		return "RepositoryModelUnload", &inferencepb.RepositoryModelUnloadRequest{ModelName: model}, &inferencepb.RepositoryModelUnloadResponse{}
	default:
		return "RepositoryIndex", &inferencepb.RepositoryIndexRequest{Ready: op == ReadyIndex}, &inferencepb.RepositoryIndexResponse{}
	}
}

// Infer implements Transport.
func (c *GRPC) Infer(ctx context.Context, req Request) (*Reply, error) {
	return c.InferMessage(ctx, req.Message())
}

// InferMessage is Infer for a request that is already encoded.
func (c *GRPC) InferMessage(ctx context.Context, req *inferencepb.ModelInferRequest, options ...grpc.CallOption) (*Reply, error) {
	var reply inferencepb.ModelInferResponse
	if err := c.Invoke(ctx, Service+"/ModelInfer", req, &reply, options...); err != nil {
		return nil, err
	}
	return parseMessage(&reply)
}

// Stream implements Transport.
func (c *GRPC) Stream(ctx context.Context, req Request) ([]*Reply, error) {
	return c.StreamAll(ctx, req)
}

// StreamAll sends requests on one ModelStreamInfer stream. It reads replies in
// Triton's form and in MLServer's.
func (c *GRPC) StreamAll(ctx context.Context, requests ...Request) ([]*Reply, error) {
	var encoded []proto.Message
	for _, req := range requests {
		encoded = append(encoded, req.Message())
	}
	received, err := c.Converse(ctx, Service+"/ModelStreamInfer", encoded, decodeStreamReply)
	if err != nil {
		return nil, err
	}
	replies := make([]*Reply, len(received))
	for i, message := range received {
		if replies[i], err = parseMessage(message.(*inferencepb.ModelInferResponse)); err != nil {
			return nil, err
		}
	}
	return replies, nil
}

// decodeStreamReply tells the forms apart by their fields: Triton's wrapper has
// only 1 and 2, while MLServer's bare reply has its id in 3 and outputs in 5.
func decodeStreamReply(data []byte) (proto.Message, error) {
	var wrapper inferencepb.ModelStreamInferResponse
	if proto.Unmarshal(data, &wrapper) != nil || len(wrapper.ProtoReflect().GetUnknown()) > 0 {
		var bare inferencepb.ModelInferResponse
		return &bare, proto.Unmarshal(data, &bare)
	}
	if message := wrapper.GetErrorMessage(); message != "" {
		return nil, &Refusal{Code: codes.Unknown, Body: message}
	}
	return wrapper.GetInferResponse(), nil
}

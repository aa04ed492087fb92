package rpc

import (
	"context"
	"errors"
	"io"
	"math"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
	"github.com/ortserve/ortserve/v2/rpc/internal/wire"
)

// Client calls any V2 server, and is safe for concurrent use. Its errors have
// the [v2.Kind] that matches the server's status, which
// [google.golang.org/grpc/status.Code] can still read.
type Client struct {
	stub        pb.GRPCInferenceServiceClient
	callOptions []grpc.CallOption
	typed       bool
}

var _ interface {
	v2.Service
	v2.Streamer
	v2.Repository
	v2.Inspector
} = (*Client)(nil)

// ClientOption configures a [Client].
type ClientOption func(*Client)

// WithCallOptions applies options, such as grpc.UseCompressor("gzip"), to
// every call.
func WithCallOptions(options ...grpc.CallOption) ClientOption {
	return func(c *Client) { c.callOptions = append(c.callOptions, options...) }
}

// WithTypedContents sends inputs as typed contents in place of raw bytes,
// unless one is FP16 or BF16.
func WithTypedContents() ClientOption {
	return func(c *Client) { c.typed = true }
}

// NewClient returns a client that calls over conn, which remains the caller's
// to close. It lifts gRPC's 4 MiB limit on replies.
func NewClient(conn grpc.ClientConnInterface, options ...ClientOption) *Client {
	c := &Client{
		stub:        pb.NewGRPCInferenceServiceClient(conn),
		callOptions: []grpc.CallOption{grpc.MaxCallRecvMsgSize(math.MaxInt32)},
	}
	for _, option := range options {
		option(c)
	}
	return c
}

// ServerLive reports whether the server is running.
func (c *Client) ServerLive(ctx context.Context) (bool, error) {
	reply, err := c.stub.ServerLive(ctx, &pb.ServerLiveRequest{}, c.callOptions...)
	return reply.GetLive(), wire.DecodeError(err)
}

// ServerReady reports whether the server can take inference calls.
func (c *Client) ServerReady(ctx context.Context) (bool, error) {
	reply, err := c.stub.ServerReady(ctx, &pb.ServerReadyRequest{}, c.callOptions...)
	return reply.GetReady(), wire.DecodeError(err)
}

// ModelReady reports whether a model can take inference calls.
func (c *Client) ModelReady(ctx context.Context, name, version string) (bool, error) {
	reply, err := c.stub.ModelReady(ctx, &pb.ModelReadyRequest{Name: name, Version: version}, c.callOptions...)
	return reply.GetReady(), wire.DecodeError(err)
}

// ServerMetadata describes the server.
func (c *Client) ServerMetadata(ctx context.Context) (*v2.ServerMetadata, error) {
	reply, err := c.stub.ServerMetadata(ctx, &pb.ServerMetadataRequest{}, c.callOptions...)
	if err != nil {
		return nil, wire.DecodeError(err)
	}
	return &v2.ServerMetadata{Name: reply.GetName(), Version: reply.GetVersion(), Extensions: reply.GetExtensions()}, nil
}

// ModelMetadata describes a model's tensors.
func (c *Client) ModelMetadata(ctx context.Context, name, version string) (*v2.ModelMetadata, error) {
	reply, err := c.stub.ModelMetadata(ctx, &pb.ModelMetadataRequest{Name: name, Version: version}, c.callOptions...)
	if err != nil {
		return nil, wire.DecodeError(err)
	}
	return wire.DecodeModelMetadata(reply), nil
}

// Infer runs a model. A parameter that is a list or a map goes as JSON text,
// and a request with Fields is refused.
func (c *Client) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	message, err := wire.EncodeRequest(req, !c.typed)
	if err != nil {
		return nil, err
	}
	reply, err := c.stub.ModelInfer(ctx, message, c.callOptions...)
	if err != nil {
		return nil, wire.DecodeError(err)
	}
	return wire.DecodeResponse(reply)
}

// InferStream runs a model on a stream of its own, and calls send for each
// part of the reply. It reads either [StreamFormat].
func (c *Client) InferStream(ctx context.Context, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	message, err := wire.EncodeRequest(req, !c.typed)
	if err != nil {
		return err
	}
	if message.Parameters == nil {
		message.Parameters = map[string]*pb.InferParameter{}
	}
	// Without it, a server may keep each part back to learn if it is the last.
	message.Parameters[emptyFinalParameter] = wire.EncodeParameter(true)
	// An error in the stream's status has a code; one in a reply has none.
	ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(ctx, statusErrorsHeader, "true"))
	defer cancel()
	stream, err := c.stub.ModelStreamInfer(ctx, c.callOptions...)
	if err != nil {
		return wire.DecodeError(err)
	}
	// After io.EOF, RecvMsg has the server's status.
	if err := stream.Send(message); err != nil && !errors.Is(err, io.EOF) {
		return wire.DecodeError(err)
	}
	if err := stream.CloseSend(); err != nil {
		return wire.DecodeError(err)
	}
	for {
		var unparsed emptypb.Empty
		if err := stream.RecvMsg(&unparsed); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return wire.DecodeError(err)
		}
		part, err := wire.DecodePart(unparsed.ProtoReflect().GetUnknown(), req.ModelName)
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

// RepositoryIndex lists the repository's models.
func (c *Client) RepositoryIndex(ctx context.Context, readyOnly bool) ([]v2.IndexEntry, error) {
	reply, err := c.stub.RepositoryIndex(ctx, &pb.RepositoryIndexRequest{Ready: readyOnly}, c.callOptions...)
	if err != nil {
		return nil, wire.DecodeError(err)
	}
	return wire.ConvertAll(reply.GetModels(), wire.DecodeIndexEntry), nil
}

// LoadModel loads or reloads a model, and returns once it serves.
func (c *Client) LoadModel(ctx context.Context, name string, params v2.Parameters) error {
	message, err := wire.EncodeRepositoryParameters(params)
	if err != nil {
		return err
	}
	_, err = c.stub.RepositoryModelLoad(ctx, &pb.RepositoryModelLoadRequest{ModelName: name, Parameters: message}, c.callOptions...)
	if err != nil && c.isKServe(ctx) {
		_, err = c.stub.RepositoryModelLoad(ctx, &pb.RepositoryModelLoadRequest{RepositoryName: name}, c.callOptions...)
	}
	return wire.DecodeError(err)
}

// UnloadModel unloads a model.
func (c *Client) UnloadModel(ctx context.Context, name string, params v2.Parameters) error {
	message, err := wire.EncodeRepositoryParameters(params)
	if err != nil {
		return err
	}
	_, err = c.stub.RepositoryModelUnload(ctx, &pb.RepositoryModelUnloadRequest{ModelName: name, Parameters: message}, c.callOptions...)
	if err != nil && c.isKServe(ctx) {
		_, err = c.stub.RepositoryModelUnload(ctx, &pb.RepositoryModelUnloadRequest{RepositoryName: name}, c.callOptions...)
	}
	return wire.DecodeError(err)
}

// isKServe finds the one server that reads a model's name from the field that
// Triton refuses to see filled.
func (c *Client) isKServe(ctx context.Context) bool {
	metadata, err := c.ServerMetadata(ctx)
	return err == nil && metadata.Name == "kserve"
}

// ModelConfig tells how a model is served.
func (c *Client) ModelConfig(ctx context.Context, name, version string) (*v2.ModelConfig, error) {
	reply, err := c.stub.ModelConfig(ctx, &pb.ModelConfigRequest{Name: name, Version: version}, c.callOptions...)
	if err != nil {
		return nil, wire.DecodeError(err)
	}
	return wire.DecodeConfig(reply.GetConfig()), nil
}

// ModelStatistics returns running totals: of every model when name is empty,
// and of every version when version is.
func (c *Client) ModelStatistics(ctx context.Context, name, version string) ([]v2.ModelStatistics, error) {
	reply, err := c.stub.ModelStatistics(ctx, &pb.ModelStatisticsRequest{Name: name, Version: version}, c.callOptions...)
	if err != nil {
		return nil, wire.DecodeError(err)
	}
	return wire.ConvertAll(reply.GetModelStats(), wire.DecodeStatistics), nil
}

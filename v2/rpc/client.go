package rpc

import (
	"context"
	"math"

	"google.golang.org/grpc"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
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
	return reply.GetLive(), decodeError(err)
}

// ServerReady reports whether the server can take inference calls.
func (c *Client) ServerReady(ctx context.Context) (bool, error) {
	reply, err := c.stub.ServerReady(ctx, &pb.ServerReadyRequest{}, c.callOptions...)
	return reply.GetReady(), decodeError(err)
}

// ModelReady reports whether a model can take inference calls.
func (c *Client) ModelReady(ctx context.Context, name, version string) (bool, error) {
	reply, err := c.stub.ModelReady(ctx, &pb.ModelReadyRequest{Name: name, Version: version}, c.callOptions...)
	return reply.GetReady(), decodeError(err)
}

// ServerMetadata describes the server.
func (c *Client) ServerMetadata(ctx context.Context) (*v2.ServerMetadata, error) {
	reply, err := c.stub.ServerMetadata(ctx, &pb.ServerMetadataRequest{}, c.callOptions...)
	if err != nil {
		return nil, decodeError(err)
	}
	return &v2.ServerMetadata{Name: reply.GetName(), Version: reply.GetVersion(), Extensions: reply.GetExtensions()}, nil
}

// ModelMetadata describes a model's tensors.
func (c *Client) ModelMetadata(ctx context.Context, name, version string) (*v2.ModelMetadata, error) {
	reply, err := c.stub.ModelMetadata(ctx, &pb.ModelMetadataRequest{Name: name, Version: version}, c.callOptions...)
	if err != nil {
		return nil, decodeError(err)
	}
	return decodeModelMetadata(reply), nil
}

// Infer runs a model. A parameter that is a list or a map goes as JSON text,
// and a request with Fields is refused.
func (c *Client) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	wire, err := encodeRequest(req, !c.typed)
	if err != nil {
		return nil, err
	}
	reply, err := c.stub.ModelInfer(ctx, wire, c.callOptions...)
	if err != nil {
		return nil, decodeError(err)
	}
	return decodeResponse(reply)
}

// RepositoryIndex lists the repository's models.
func (c *Client) RepositoryIndex(ctx context.Context, readyOnly bool) ([]v2.IndexEntry, error) {
	reply, err := c.stub.RepositoryIndex(ctx, &pb.RepositoryIndexRequest{Ready: readyOnly}, c.callOptions...)
	if err != nil {
		return nil, decodeError(err)
	}
	return convertAll(reply.GetModels(), decodeIndexEntry), nil
}

// LoadModel loads or reloads a model, and returns once it serves.
func (c *Client) LoadModel(ctx context.Context, name string, params v2.Parameters) error {
	wire, err := encodeRepositoryParameters(params)
	if err != nil {
		return err
	}
	_, err = c.stub.RepositoryModelLoad(ctx, &pb.RepositoryModelLoadRequest{ModelName: name, Parameters: wire}, c.callOptions...)
	if err != nil && c.isKServe(ctx) {
		_, err = c.stub.RepositoryModelLoad(ctx, &pb.RepositoryModelLoadRequest{RepositoryName: name}, c.callOptions...)
	}
	return decodeError(err)
}

// UnloadModel unloads a model.
func (c *Client) UnloadModel(ctx context.Context, name string, params v2.Parameters) error {
	wire, err := encodeRepositoryParameters(params)
	if err != nil {
		return err
	}
	_, err = c.stub.RepositoryModelUnload(ctx, &pb.RepositoryModelUnloadRequest{ModelName: name, Parameters: wire}, c.callOptions...)
	if err != nil && c.isKServe(ctx) {
		_, err = c.stub.RepositoryModelUnload(ctx, &pb.RepositoryModelUnloadRequest{RepositoryName: name}, c.callOptions...)
	}
	return decodeError(err)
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
		return nil, decodeError(err)
	}
	return decodeConfig(reply.GetConfig()), nil
}

// ModelStatistics returns running totals: of every model when name is empty,
// and of every version when version is.
func (c *Client) ModelStatistics(ctx context.Context, name, version string) ([]v2.ModelStatistics, error) {
	reply, err := c.stub.ModelStatistics(ctx, &pb.ModelStatisticsRequest{Name: name, Version: version}, c.callOptions...)
	if err != nil {
		return nil, decodeError(err)
	}
	return convertAll(reply.GetModelStats(), decodeStatistics), nil
}

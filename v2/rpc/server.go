// Package rpc is the Open Inference Protocol over gRPC: a server for any
// [v2.Service], and a client that makes any V2 server one.
package rpc

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
	"github.com/ortserve/ortserve/v2/internal/inflight"
	"github.com/ortserve/ortserve/v2/internal/tensorcost"
	"github.com/ortserve/ortserve/v2/rpc/internal/flow"
	"github.com/ortserve/ortserve/v2/rpc/internal/wire"
)

// Options configure a server. The zero value is ready to use.
type Options struct {
	Limits v2.Limits
	// Logger gets panics and internal errors. Nil means [slog.Default].
	Logger *slog.Logger
	// OnError, if set, gets the error of each request that was read and then
	// failed, on a stream too, and Logger then gets only panics and stalled readers.
	OnError func(context.Context, error)
	// Credentials secure the connections; nil leaves them plain. Given as
	// [grpc.Creds] instead, they keep the server from closing a stalled reader's.
	Credentials credentials.TransportCredentials
	// StreamFormat is StreamTriton when empty (--grpc-stream-format).
	StreamFormat StreamFormat
	// RawOutputs answers in raw_output_contents even when the request's
	// contents were typed, as Triton does (--grpc-raw-outputs).
	RawOutputs bool
	// Stopping is to be closed just before [grpc.Server.GracefulStop], which
	// otherwise waits for streams that clients hold open for ever. A second
	// later each stream takes no more requests, finishes those it has, and
	// ends with UNAVAILABLE.
	Stopping <-chan struct{}
}

// StreamFormat is the message that ModelStreamInfer answers with. Triton and
// MLServer gave the one method different replies, and neither's clients can
// read the other's.
type StreamFormat string

const (
	// StreamTriton is what tritonclient and perf_analyzer read. It is the
	// default because it can fail one request without ending the stream.
	StreamTriton StreamFormat = "triton"
	// StreamMLServer is what MLServer's stubs and Seldon Core 2's agent read.
	StreamMLServer StreamFormat = "mlserver"
)

// NewServer returns a server that translates gRPC calls for service, along
// with gRPC's health and reflection services. Streaming, the repository and
// Triton's configuration and statistics follow from whether service is a
// [v2.Streamer], a [v2.Repository] and a [v2.Inspector].
//
// Interceptors in extra see the status that the caller will, and may
// themselves return errors of a [v2.Kind].
func NewServer(service v2.Service, options Options, extra ...grpc.ServerOption) *grpc.Server {
	options.Limits = options.Limits.WithDefaults()
	options.Logger = cmp.Or(options.Logger, slog.Default())
	if options.Credentials == nil {
		options.Credentials = insecure.NewCredentials()
	}
	s := &server{service: service, Options: options}
	guards := []grpc.ServerOption{grpc.ChainUnaryInterceptor(s.guardUnary), grpc.ChainStreamInterceptor(s.guardStream)}
	// The outer guards cover extra's interceptors, the inner ones the service.
	grpcServer := grpc.NewServer(slices.Concat(flow.ServerOptions(options.Limits, options.Credentials, options.Logger), guards, extra, guards)...)
	registrar := flow.Registrar{Server: grpcServer, Limits: options.Limits}
	pb.RegisterGRPCInferenceServiceServer(registrar, s)
	pb.RegisterModelRepositoryServiceServer(registrar, s)
	grpc_health_v1.RegisterHealthServer(registrar, health{service: service, stopping: options.Stopping})
	registerReflection(grpcServer, options.StreamFormat)
	return grpcServer
}

// server's methods return errors of a v2.Kind, which the guards turn into
// statuses.
type server struct {
	pb.UnsafeGRPCInferenceServiceServer
	pb.UnsafeModelRepositoryServiceServer
	Options
	service v2.Service
}

func (s *server) ServerLive(ctx context.Context, _ *pb.ServerLiveRequest) (*pb.ServerLiveResponse, error) {
	live, err := s.service.ServerLive(ctx)
	return &pb.ServerLiveResponse{Live: live}, err
}

func (s *server) ServerReady(ctx context.Context, _ *pb.ServerReadyRequest) (*pb.ServerReadyResponse, error) {
	ready, err := s.service.ServerReady(ctx)
	return &pb.ServerReadyResponse{Ready: ready}, err
}

func (s *server) ModelReady(ctx context.Context, req *pb.ModelReadyRequest) (*pb.ModelReadyResponse, error) {
	ready, err := s.service.ModelReady(ctx, req.GetName(), req.GetVersion())
	return &pb.ModelReadyResponse{Ready: ready}, err
}

func (s *server) ServerMetadata(ctx context.Context, _ *pb.ServerMetadataRequest) (*pb.ServerMetadataResponse, error) {
	metadata, err := s.service.ServerMetadata(ctx)
	if err != nil {
		return nil, err
	}
	return &pb.ServerMetadataResponse{
		Name:       wire.ValidText(metadata.Name),
		Version:    wire.ValidText(metadata.Version),
		Extensions: metadata.Extensions,
	}, nil
}

func (s *server) ModelMetadata(ctx context.Context, req *pb.ModelMetadataRequest) (*pb.ModelMetadataResponse, error) {
	metadata, err := s.service.ModelMetadata(ctx, req.GetName(), req.GetVersion())
	if err != nil {
		return nil, err
	}
	return wire.EncodeModelMetadata(metadata), nil
}

func (s *server) ModelInfer(ctx context.Context, message *pb.ModelInferRequest) (*pb.ModelInferResponse, error) {
	req, err := s.decode(message, inflight.FromContext(ctx))
	if err != nil {
		return nil, err
	}
	resp, err := s.service.Infer(ctx, req)
	if err != nil {
		return nil, err
	}
	reply, err := wire.EncodeResponse(resp, s.answersRaw(message))
	if err != nil {
		return nil, err
	}
	// It fails only once the caller has gone.
	_ = grpc.SetTrailer(ctx, wire.CloudEventTrailers(reply.GetModelName(), reply.GetId()))
	return reply, nil
}

func (s *server) decode(message *pb.ModelInferRequest, hold *inflight.Hold) (*v2.InferRequest, error) {
	req, err := wire.DecodeRequest(message, s.Limits.MaxTensorRank)
	if err != nil {
		return nil, err
	}
	return req, hold.Add(tensorcost.Strings(req.Inputs))
}

func (s *server) answersRaw(req *pb.ModelInferRequest) bool {
	return s.RawOutputs || len(req.GetRawInputContents()) > 0
}

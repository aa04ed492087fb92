// Package server builds what "ortserve serve" serves: the built-in runtimes, the
// Hub and handlers, behind every API. Ports, keys and metrics are the caller's,
// as are a limit on connections and a check of the Host header.
package server

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"os"
	"slices"

	"google.golang.org/grpc"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/anthropic"
	"github.com/ortserve/ortserve/codecs/endpoints"
	"github.com/ortserve/ortserve/codecs/kserve"
	"github.com/ortserve/ortserve/codecs/openai"
	"github.com/ortserve/ortserve/codecs/openapi"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/tgi"
	"github.com/ortserve/ortserve/models"
	"github.com/ortserve/ortserve/models/hub"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/cached"
	"github.com/ortserve/ortserve/runtimes/handler"
	"github.com/ortserve/ortserve/runtimes/huggingface"
	"github.com/ortserve/ortserve/runtimes/onnx"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
	"github.com/ortserve/ortserve/v2/rpc"
)

// Options are each part's own. Start from [DefaultOptions].
type Options struct {
	// Host's Logger is every part's.
	Host runtimes.Host
	// Any Runtimes of Models are tried before the built-in ones. New sets its
	// Handlers and OpenHub.
	Models      models.Options
	HuggingFace huggingface.Options
	Handlers    handler.Options
	// HTTP's Limits and OnError are gRPC's too. Any Routes are served beside the APIs'.
	HTTP rest.Options
	GRPC rpc.Options
	// Sites, unless nil, keeps a page on another site from posting to HTTP.
	Sites *http.CrossOriginProtection
	// PredictProbabilities has an exported classifier give those on KServe's V1, in place of its labels.
	PredictProbabilities bool
	// Version is the program's, as the APIs report it.
	Version string
}

// DefaultOptions are those of "ortserve serve" with no flags, and no sources.
func DefaultOptions() Options {
	return Options{
		Host:        runtimes.Host{MaxCacheBytes: -1},
		HuggingFace: huggingface.Options{PrefixTokens: 4096}.WithDefaults(),
		Handlers:    handler.Options{}.WithDefaults(),
		HTTP:        rest.Options{Limits: v2.Limits{Memory: v2.NewRequestMemory(DefaultRequestMemory())}.WithDefaults()},
		Sites:       http.NewCrossOriginProtection(),
	}
}

// DefaultRequestMemory is the bytes that all requests in flight may hold.
func DefaultRequestMemory() int64 { return runtimes.MemoryLimit() / 100 * 15 }

// Server is a repository and its two transports, which have yet to be given
// listeners. Shut those down before closing it.
type Server struct {
	*models.Repository
	HTTP *http.Server
	GRPC *grpc.Server

	host   runtimes.Host
	device string
}

// New makes a server that is live but not ready. [Server.Start] loads it.
func New(o Options, grpcOptions ...grpc.ServerOption) *Server {
	host := o.Host.WithDefaults()
	o.Models.Logger, o.HTTP.Logger, o.GRPC.Logger = host.Logger, host.Logger, host.Logger
	o.Models.Version = cmp.Or(o.Models.Version, o.Version)
	o.Models.Runtimes = append(slices.Clip(o.Models.Runtimes), huggingface.New(host, o.HuggingFace), onnx.NewWithLimits(host, o.HuggingFace.Limits), handler.TritonBackend(host, o.Handlers))
	o.Models.Handlers = handler.New(host, o.Handlers)
	o.Models.OpenHub = hub.New(hub.Options{Logger: host.Logger, Progress: os.Stderr}).Open
	repository := models.New(o.Models)

	o.HTTP.Limits.Memory = cmp.Or(o.HTTP.Limits.Memory, v2.NewRequestMemory(DefaultRequestMemory()))
	o.GRPC.Limits, o.GRPC.OnError = o.HTTP.Limits, o.HTTP.OnError
	apis := codecs.RouteOptions{Limits: o.HTTP.Limits, OnError: o.HTTP.OnError, Version: o.Version}
	routes := slices.Concat(tgi.Routes(repository, apis), anthropic.Routes(repository, apis), openai.Routes(repository, apis), endpoints.Routes(repository, apis),
		kserve.Routes(repository, kserve.Options{RouteOptions: apis, Probabilities: o.PredictProbabilities}))
	schemas := openapi.Describe(routes)
	maps.Copy(schemas, o.HTTP.Schemas)
	o.HTTP.Routes, o.HTTP.Schemas = append(routes, o.HTTP.Routes...), schemas
	o.HTTP.ParameterSchemas = params.Schemas()
	s := &Server{
		Repository: repository, HTTP: rest.NewServer(repository, o.HTTP), GRPC: rpc.NewServer(repository, o.GRPC, grpcOptions...),
		host: host, device: o.Models.Device,
	}
	if o.Sites != nil {
		s.HTTP.Handler = o.Sites.Handler(s.HTTP.Handler)
	}
	for _, pattern := range rest.Patterns(o.HTTP) {
		host.Logger.Debug("route", "rest", pattern)
	}
	for service, info := range s.GRPC.GetServiceInfo() {
		for _, method := range info.Methods {
			host.Logger.Debug("route", "grpc", service+"/"+method.Name)
		}
	}
	return s
}

// Start loads ONNX Runtime, and waits until each start-up model has loaded or
// failed, as StartupError then says. Retries and polls go on until ctx ends.
func (s *Server) Start(ctx context.Context) error {
	if err := onnx.Start(ctx, s.host, s.device); err != nil {
		return err
	}
	go s.Run(ctx)
	select {
	case <-ctx.Done():
	case <-s.Started():
	}
	return ctx.Err()
}

// Pull is [models.Repository.Prepare], and fetches ONNX Runtime too.
func (s *Server) Pull(ctx context.Context, outputDir string) ([]models.PreparedModel, error) {
	if err := onnx.FetchLibrary(ctx, s.host, s.device); err != nil {
		return nil, err
	}
	return s.Prepare(cached.ForPull(ctx), outputDir)
}

package main

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/access"
	"github.com/ortserve/ortserve/models"
	"github.com/ortserve/ortserve/v2/rpc"
)

type serveFlags struct {
	modelFlags
	disableUI                             bool
	access                                accessFlags
	kserve                                kserveFlags
	address, metricsAddress               string
	maxConnections                        int
	httpPort, grpcPort, metricsPort       int
	metricsPath, routerMetrics, speculate string
	requestMemory                         int64
	drainDelay, drainTimeout              time.Duration
}

func (f *serveFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.address, "host", "127.0.0.1", "address to listen on; 0.0.0.0 is every interface")
	countVar(flags, &f.httpPort, "http-port", 8080, 0, "port for REST; 0 picks a free one")
	countVar(flags, &f.grpcPort, "grpc-port", 8081, 0, "port for gRPC; 0 picks a free one")
	flags.StringVar(&f.metricsAddress, "metrics-host", "", "address for the metrics port, which also answers probes (default --host)")
	countVar(flags, &f.metricsPort, "metrics-port", 8082, 0, "port for Prometheus; 0 picks a free one")
	choiceVar(flags, &f.routerMetrics, "router-metrics", []string{"auto", "on", "off"},
		"serve /metrics on the HTTP port too, by default unless --metrics-host is an address of its own")
	flags.StringVar(&f.metricsPath, "metrics-path", "/metrics", "path on the metrics port; empty serves no metrics on any port")
	choiceVar(flags, (*string)(&f.GRPC.StreamFormat), "grpc-stream-format", []string{string(rpc.StreamTriton), string(rpc.StreamMLServer)},
		"whose replies ModelStreamInfer sends")
	flags.BoolVar(&f.GRPC.RawOutputs, "grpc-raw-outputs", false, "send raw gRPC contents even when the request's were typed")
	flags.BoolVar(&f.disableUI, "disable-ui", false, "serve no page at /ui")
	endSection(flags, "Network")
	f.access.register(flags)
	endSection(flags, "Access")
	f.modelFlags.register(flags)
	flags.BoolVar(&f.Handlers.LogInputErrors, "log-input-errors", false, "log why a request was invalid, which may quote its text")
	flags.StringVar(&f.Host.ProfileDir, "profile-dir", "", "folder for ONNX Runtime's times of each model's operators, written when the model closes; timing slows it")
	endSection(flags, "Log")
	flags.StringVar(&f.Models.DefaultModel, "default-model", "", "model for the routes that name none (default the only one that fits)")
	countVar(flags, &f.Host.Threads, "threads", 0, 0, "threads that a model computes on (default the CPU quota)")
	choiceVar(flags, &f.speculate, "speculate", []string{"on", "off"}, "guess tokens ahead from a text's own repeats, which changes no answer")
	flags.BoolVar(&f.HuggingFace.AutoTruncate, "auto-truncate", false, "cut a text that is too long for an embedder or another encoder, instead of refusing it")
	flags.BoolVar(&f.Models.SkipStartupLoad, "skip-startup-load", false, "load no model until the repository API asks")
	flags.BoolVar(&f.Models.DisableLoadAPI, "disable-load-api", false, "refuse to load and unload models over the API")
	flags.DurationVar(&f.Models.PollInterval, "poll-interval", 0, "how often to look for new and changed models (default never)")
	endSection(flags, "Models")
	flags.DurationVar(&f.drainDelay, "drain-delay", 0, "how long to keep serving, not ready, after SIGTERM")
	flags.DurationVar(&f.drainTimeout, "drain-timeout", 25*time.Second, "how long running calls then have to finish")
	endSection(flags, "Shutdown")
	f.registerLimits(flags)
	endSection(flags, "Limits")
	f.registerHandlerLimits(flags)
	endSection(flags, "Handlers")
	f.kserve.register(flags, &f.Options)
	endSection(flags, "KServe")
}

func (f *serveFlags) registerLimits(flags *pflag.FlagSet) {
	t := &f.HuggingFace
	flags.Var((*byteSize)(&f.maxMemory), "max-memory", "memory for weights and KV caches (default 80% of the limit)")
	flags.Var((*byteSize)(&f.Host.MaxDeviceMemory), "max-device-memory", "the same on each GPU (default 85% of what is free there)")
	countVar(flags, &t.MaxContext, "max-context", 0, 0, "tokens in a prompt and its continuation (default the model's, if memory allows)")
	countVar(flags, &t.MaxSequences, "max-sequences", 0, 0, "sequences that a model generates at once (default from memory)")
	countVar(flags, &t.PrefixTokens, "prefix-cache-tokens", t.PrefixTokens, 0, "tokens of earlier prompts that a model keeps for reuse; 0 keeps none")
	countVar(flags, &f.Host.MaxQueue, "max-queue", 256, 1, "sequences or calls that may wait for a model")
	countVar(flags, &t.Limits.MaxTexts, "max-texts", t.Limits.MaxTexts, 1, "texts in a request")
	flags.Var((*byteSize)(&t.MaxTextBytes), "max-text-bytes", "size of one text, before any truncation")
	countVar(flags, &t.Limits.MaxReturnSequences, "max-return-sequences", t.Limits.MaxReturnSequences, 1, "sequences returned for a text")
	countVar(flags, &t.Limits.MaxBeams, "max-beams", t.Limits.MaxBeams, 1, "beams in a search")
	countVar(flags, &t.Limits.MaxImagePixels, "max-image-pixels", t.Limits.MaxImagePixels, 1, "pixels in an image")
	countVar(flags, &t.Limits.MaxAudioSeconds, "max-audio-seconds", t.Limits.MaxAudioSeconds, 1, "seconds in a recording")
	countVar(flags, &t.Limits.MaxStopStrings, "max-stop-strings", t.Limits.MaxStopStrings, 1, "stop strings in a request")

	l := &f.HTTP.Limits
	flags.Var((*byteSize)(&l.MaxRequestBytes), "max-request-bytes", "size of a request after decompression")
	flags.Var((*byteSize)(&f.requestMemory), "max-request-memory", "memory for all requests in flight and their replies (default 15% of the limit)")
	countVar(flags, &f.maxConnections, "max-connections", 0, 8, "open connections on all ports (default 10000, or as the limit on open files allows)")
	countVar(flags, &l.MaxJSONDepth, "max-json-depth", l.MaxJSONDepth, 1, "nesting of a JSON body")
	countVar(flags, &l.MaxTensorRank, "max-tensor-rank", l.MaxTensorRank, 1, "dimensions of a tensor")
	flags.DurationVar(&l.HeaderTimeout, "header-timeout", l.HeaderTimeout, "time to send a request's headers")
	flags.DurationVar(&l.BodyTimeout, "body-timeout", l.BodyTimeout, "time to send each 64 KiB of a request's body")
	flags.DurationVar(&l.StreamTimeout, "stream-timeout", l.StreamTimeout, "longest wait for a client to read")
}

func (f *serveFlags) registerHandlerLimits(flags *pflag.FlagSet) {
	o := &f.Handlers
	countVar(flags, &o.Workers, "python-workers", o.Workers, 1, "processes for each model's handler.py")
	flags.DurationVar(&o.StartTimeout, "python-start-timeout", o.StartTimeout, "time for a worker to load handler.py")
	flags.DurationVar(&o.EndpointTimeout, "endpoint-timeout", o.EndpointTimeout, "time for one call to an EndpointHandler")
	flags.DurationVar(&o.HookTimeout, "hook-timeout", o.HookTimeout, "time for one call to a hook")
	countVar(flags, &o.MaxSteps, "max-starlark-steps", o.MaxSteps, 1, "steps in one call to a hook in handler.star")
	flags.Var((*byteSize)(&o.MaxMemory), "max-starlark-memory", "growth of the heap during one call to a hook in handler.star")
	flags.Var((*byteSize)(&o.MaxValueBytes), "max-handler-bytes", "size of the value that a handler returns, as JSON")
}

// check refuses values that would quietly mean something else.
func (f *serveFlags) check(flags *pflag.FlagSet) (err error) {
	if f.address == "" {
		return errors.New("--host is empty; write 0.0.0.0 to listen on every interface")
	}
	flags.Visit(func(flag *pflag.Flag) {
		isZero := func(value string) bool { return value == "0" || value == "0s" }
		hasZero := isZero(flag.DefValue) || slices.Contains([]string{"max-cache-bytes", "drain-timeout"}, flag.Name)
		if kind := flag.Value.Type(); (kind == "size" || kind == "duration") && isZero(flag.Value.String()) && !hasZero {
			err = fmt.Errorf("--%s cannot be 0; to lift the limit, give it a large value", flag.Name)
		}
	})
	return err
}

// adopt takes MLServer's settings wherever neither a flag nor its variable spoke.
func (f *serveFlags) adopt(settings models.ServerSettings, flags *pflag.FlagSet) {
	unless(flags.Changed("host"), &f.address, settings.Host)
	unless(flags.Changed("http-port"), &f.httpPort, settings.HTTPPort)
	unless(flags.Changed("grpc-port"), &f.grpcPort, settings.GRPCPort)
	unless(flags.Changed("metrics-port"), &f.metricsPort, settings.MetricsPort)
	unless(flags.Changed("metrics-path"), &f.metricsPath, settings.MetricsEndpoint)
	unless(flags.Changed("max-request-bytes"), &f.HTTP.Limits.MaxRequestBytes, settings.MaxRequestBytes)
	unless(flags.Changed("allow-origin"), &f.access.sites, (*access.Sites)(settings.Sites))
	unless(false, &f.Models.Name, settings.Name)
	unless(false, &f.Models.Version, settings.Version)
	// Whoever sets MLServer's port, as Seldon does, calls it with MLServer's stubs.
	if settings.GRPCPort != nil && !flags.Changed("grpc-stream-format") {
		f.GRPC.StreamFormat = rpc.StreamMLServer
	}
	if settings.LoadModelsAtStartup != nil && !flags.Changed("skip-startup-load") {
		f.Models.SkipStartupLoad = !*settings.LoadModelsAtStartup
	}
	if settings.Debug != nil && *settings.Debug && !flags.Changed("log-level") {
		f.logLevel = "debug"
	}
	if settings.StructuredLogging != nil && *settings.StructuredLogging && !flags.Changed("log-format") {
		f.logFormat = "json"
	}
}

func unless[T any](decided bool, flag, setting *T) {
	if !decided && setting != nil {
		*flag = *setting
	}
}

// servesRouters does not by itself publish what the operator has kept to another address.
func (f *serveFlags) servesRouters() bool {
	isKeptApart := f.metricsAddress != "" && f.metricsAddress != f.address && !net.ParseIP(f.metricsAddress).IsUnspecified()
	return f.metricsPath != "" && (f.routerMetrics == "on" || f.routerMetrics == "auto" && !isKeptApart)
}

package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/ortserve/ortserve/models"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rpc"
)

type serveFlags struct {
	modelFlags
	access                          accessFlags
	kserve                          kserveFlags
	logInputErrors                  bool
	address, metricsAddress         string
	maxConnections                  int
	httpPort, grpcPort, metricsPort int
	metricsPath                     string
	limits                          v2.Limits
	requestMemory                   int64
	streamFormat                    string
	rawOutputs                      bool
	drainDelay, drainTimeout        time.Duration
}

func (f *serveFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.address, "host", "127.0.0.1", "address to listen on; 0.0.0.0 is every interface")
	countVar(flags, &f.httpPort, "http-port", 8080, 0, "port for REST; 0 picks a free one")
	countVar(flags, &f.grpcPort, "grpc-port", 8081, 0, "port for gRPC; 0 picks a free one")
	flags.StringVar(&f.metricsAddress, "metrics-host", "", "address for the metrics port, which also answers probes (default --host)")
	countVar(flags, &f.metricsPort, "metrics-port", 8082, 0, "port for Prometheus; 0 picks a free one")
	flags.StringVar(&f.metricsPath, "metrics-path", "/metrics", "path for Prometheus; empty serves none")
	choiceVar(flags, &f.streamFormat, "grpc-stream-format", []string{string(rpc.StreamTriton), string(rpc.StreamMLServer)},
		"whose replies ModelStreamInfer sends")
	flags.BoolVar(&f.rawOutputs, "grpc-raw-outputs", false, "send raw gRPC contents even when the request's were typed")
	endSection(flags, "Network")
	f.access.register(flags)
	endSection(flags, "Access")
	f.modelFlags.register(flags)
	flags.BoolVar(&f.logInputErrors, "log-input-errors", false, "log why a request was invalid, which may quote its text")
	endSection(flags, "Log")
	f.kserve.register(flags)
	flags.StringVar(&f.repository.DefaultModel, "default-model", "", "model for the routes that name none (default the only one that fits)")
	countVar(flags, &f.host.Threads, "threads", 0, 0, "threads that a model computes on (default the CPU quota)")
	flags.BoolVar(&f.repository.SkipStartupLoad, "skip-startup-load", false, "load no model until the repository API asks")
	flags.BoolVar(&f.repository.DisableLoadAPI, "disable-load-api", false, "refuse to load and unload models over the API")
	flags.DurationVar(&f.repository.PollInterval, "poll-interval", 0, "how often to look for new and changed models (default never)")
	endSection(flags, "Models")
	flags.DurationVar(&f.drainDelay, "drain-delay", 0, "how long to keep serving, not ready, after SIGTERM")
	flags.DurationVar(&f.drainTimeout, "drain-timeout", 25*time.Second, "how long running calls then have to finish")
	endSection(flags, "Shutdown")
	f.registerLimits(flags)
	endSection(flags, "Limits")
	f.handlers.registerLimits(flags)
	endSection(flags, "Handlers")
}

func (f *serveFlags) registerLimits(flags *pflag.FlagSet) {
	flags.Var((*byteSize)(&f.maxMemory), "max-memory", "memory for weights and KV caches (default 80% of the limit)")
	flags.Var((*byteSize)(&f.host.MaxDeviceMemory), "max-device-memory", "the same on each GPU (default 85% of what is free there)")
	countVar(flags, &f.text.MaxContext, "max-context", 0, 0, "tokens in a prompt and its continuation (default the model's, if memory allows)")
	countVar(flags, &f.text.MaxSequences, "max-sequences", 0, 0, "sequences that a model generates at once (default from memory)")
	countVar(flags, &f.text.PrefixTokens, "prefix-cache-tokens", 4096, 0, "tokens of earlier prompts that a model keeps for reuse; 0 keeps none")
	countVar(flags, &f.host.MaxQueue, "max-queue", 256, 1, "sequences or calls that may wait for a model")
	countVar(flags, &f.text.Limits.MaxTexts, "max-texts", 1024, 1, "texts in a request")
	f.text.MaxTextBytes = 2 << 20
	flags.Var((*byteSize)(&f.text.MaxTextBytes), "max-text-bytes", "size of one text, before any truncation")
	countVar(flags, &f.text.Limits.MaxReturnSequences, "max-return-sequences", 16, 1, "sequences returned for a text")
	countVar(flags, &f.text.Limits.MaxBeams, "max-beams", 16, 1, "beams in a search")
	countVar(flags, &f.text.Limits.MaxStopStrings, "max-stop-strings", 16, 1, "stop strings in a request")

	f.limits = v2.Limits{}.WithDefaults()
	l := &f.limits
	flags.Var((*byteSize)(&l.MaxRequestBytes), "max-request-bytes", "size of a request after decompression")
	flags.Var((*byteSize)(&f.requestMemory), "max-request-memory", "memory for all requests in flight and their replies (default 15% of the limit)")
	countVar(flags, &f.maxConnections, "max-connections", 0, 8, "open connections on all ports (default 10000, or as the limit on open files allows)")
	countVar(flags, &l.MaxJSONDepth, "max-json-depth", l.MaxJSONDepth, 1, "nesting of a JSON body")
	countVar(flags, &l.MaxTensorRank, "max-tensor-rank", l.MaxTensorRank, 1, "dimensions of a tensor")
	flags.DurationVar(&l.HeaderTimeout, "header-timeout", l.HeaderTimeout, "time to send a request's headers")
	flags.DurationVar(&l.BodyTimeout, "body-timeout", l.BodyTimeout, "time to send each 64 KiB of a request's body")
	flags.DurationVar(&l.StreamTimeout, "stream-timeout", l.StreamTimeout, "longest wait for a client to read")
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
	unless(flags.Changed("max-request-bytes"), &f.limits.MaxRequestBytes, settings.MaxRequestBytes)
	unless(false, &f.repository.Name, settings.Name)
	unless(false, &f.repository.Version, settings.Version)
	// Whoever sets MLServer's port, as Seldon does, calls it with MLServer's stubs.
	if settings.GRPCPort != nil && !flags.Changed("grpc-stream-format") {
		f.streamFormat = string(rpc.StreamMLServer)
	}
	if settings.LoadModelsAtStartup != nil && !flags.Changed("skip-startup-load") {
		f.repository.SkipStartupLoad = !*settings.LoadModelsAtStartup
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

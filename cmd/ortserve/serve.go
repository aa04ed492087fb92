package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/credentials"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/access"
	"github.com/ortserve/ortserve/cmd/ortserve/internal/logpipe"
	"github.com/ortserve/ortserve/cmd/ortserve/internal/telemetry"
	"github.com/ortserve/ortserve/models"
	"github.com/ortserve/ortserve/models/server"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

func newServeCommand() *cobra.Command {
	flags := serveFlags{modelFlags: modelFlags{Options: server.DefaultOptions()}}
	command := &cobra.Command{
		Use:        "serve [NAME=]SOURCE...",
		Short:      "Serve models over REST and gRPC",
		SuggestFor: []string{"start", "run", "launch"},
		Long: `Serve models over REST and gRPC.

A SOURCE is a Hub id[@revision], a model folder, an .onnx file or a folder of
models. With none, it is the first of $MLSERVER_MODELS_DIR, $MLSERVER_MODEL_URI,
$HF_MODEL_DIR, $HF_MODEL_ID, /mnt/models and /repository.

Every flag has a variable: --http-port is $ORTSERVE_HTTP_PORT.`,
		Example: `  ortserve serve smol=HuggingFaceTB/SmolLM2-135M-Instruct
  ortserve serve ./model.onnx --host 0.0.0.0
  ortserve serve google/flan-t5-small --task summarization --dtype int8
  ortserve serve ./models --poll-interval 30s`,
		Args:    refuseSwitchValues,
		PreRunE: readModelVariables,
		RunE: func(command *cobra.Command, args []string) (err error) {
			if os.Getpid() == 1 && flags.Handlers.TrustPython {
				return serveAsChild()
			}
			// Go would end the process at a write to a closed standard error.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			log := logpipe.New(command.ErrOrStderr())
			defer log.Flush(time.Second)
			command.SetErr(log)
			defer func() {
				// A collector that parses JSON would lose the one line that matters.
				if err != nil && flags.logFormat == "json" {
					flags.newLogger(command.ErrOrStderr()).Error("cannot serve", "error", err)
					err = errLogged
				}
			}()
			if err := flags.check(command.Flags()); err != nil {
				return err
			}
			if err := flags.kserve.settle(&flags.Options); err != nil {
				return err
			}
			sources, err := flags.kserve.sources(args)
			if err != nil {
				return err
			}
			settings, err := models.ReadServerSettings(sources, getenv)
			if err != nil {
				return err
			}
			flags.adopt(settings, command.Flags())
			logger := flags.startLog(command)
			// Libraries print notes for their own authors, as FLAC's does for each frame at 24 kHz.
			slog.SetDefault(logger)
			slog.SetLogLoggerLevel(slog.LevelDebug)
			flags.kserve.foreign.report(logger)
			if len(settings.Ignored) > 0 {
				logger.Warn("some of MLServer's settings have no effect here", "ignored", settings.Ignored)
			}
			if err := flags.access.load(command.Flags(), logger); err != nil {
				return err
			}
			s := serving{flags: &flags, logger: logger, log: log, out: logpipe.New(command.OutOrStdout())}
			s.mustLoad = len(args) > 0 || flags.kserve.source() != ""
			return s.run(command.Context(), sources)
		},
	}
	flags.register(command.Flags())
	return command
}

// serving is one run of the serve command.
type serving struct {
	flags  *serveFlags
	logger *slog.Logger
	log    *logpipe.Writer
	out    io.Writer
	// mustLoad ends the run if no model at all can be loaded.
	mustLoad bool
	// hasStarted is set once the start-up loads have ended.
	hasStarted bool
	// cutOff ends the calls that are running.
	cutOff context.CancelFunc

	server    *server.Server
	listeners *listeners
	telemetry *telemetry.Telemetry
}

// run serves until ctx ends. The ports open first, so that the server is live
// while the native library and the models are still on their way.
func (s *serving) run(ctx context.Context, sources []string) (err error) {
	s.telemetry = telemetry.New(telemetry.Options{
		Logger: s.logger, Version: version(), LogInputErrors: s.flags.Handlers.LogInputErrors, DroppedLogLines: s.log.Dropped,
		Activity:     func() []models.Activity { return s.server.Activity() },
		LoadFailures: func() map[string]models.LoadFailures { return s.server.LoadFailures() },
	})
	defer s.flushTraces()
	var calls context.Context
	calls, s.cutOff = context.WithCancel(context.Background())
	s.flags.Models.Intercept = untilCutOff(calls, s.telemetry.Intercept)
	s.flags.requestMemory = cmp.Or(s.flags.requestMemory, server.DefaultRequestMemory())
	s.flags.HTTP.Limits.Memory, s.flags.HTTP.OnError = v2.NewRequestMemory(s.flags.requestMemory), s.telemetry.OnError
	s.flags.HuggingFace.NoSpeculation = s.flags.speculate == "off"
	if s.flags.servesRouters() {
		s.flags.HTTP.Routes = []rest.Route{{
			Method: http.MethodGet, Path: access.ScrapePath, Handler: s.telemetry.RouterMetrics(),
			Operation: rest.Operation{Summary: "Get the metrics that routers read", Text: true},
		}}
	}
	s.flags.Sites = nil // listen checks them, ahead of the key.
	stopping := make(chan struct{})
	s.flags.GRPC.Stopping = stopping
	if s.flags.access.tls != nil {
		s.flags.GRPC.Credentials = credentials.NewTLS(s.flags.access.tls)
	}
	s.server = s.flags.newServer(sources, s.logger, grpcOptions(s.flags, s.telemetry)...)
	go limitHeap(ctx, runtimes.MemoryLimit(), func() int64 { return s.flags.maxMemory - s.flags.Host.Memory.Free() })
	if s.listeners, err = listen(s.flags, s.server, stopping, s.telemetry); err != nil {
		return err
	}
	s.logger.Info("listening", "http", s.listeners.httpAddress, "grpc", s.listeners.grpcAddress, "metrics", s.listeners.metricsAddress,
		"threads", s.flags.Host.Threads, "max_memory", (*byteSize)(&s.flags.maxMemory).String(),
		"max_request_memory", (*byteSize)(&s.flags.requestMemory).String(),
		"tls", s.flags.access.tls != nil, "needs_key", s.flags.access.keys.Required(), "grpc_stream_format", s.flags.GRPC.StreamFormat)

	if err = s.load(ctx); err == nil {
		select {
		case <-ctx.Done():
		case err = <-s.listeners.failed:
		}
	}
	if ctx.Err() != nil {
		err = nil
		s.drain()
	}
	return errors.Join(err, s.shutDown())
}

func (s *serving) load(ctx context.Context) error {
	if err := s.server.Start(ctx); err != nil {
		return err
	}
	s.hasStarted = true
	loaded := s.server.Models()
	if err := s.server.StartupError(); err != nil && s.mustLoad && len(loaded) == 0 {
		return err
	}
	if s.flags.logFormat == "text" {
		printBanner(s.out, s.listeners, s.flags, loaded)
	}
	return nil
}

// drain serves on, not ready, while load balancers notice.
func (s *serving) drain() {
	s.server.Drain()
	s.listeners.draining.Store(true)
	delay := s.flags.drainDelay
	if !s.hasStarted && len(s.server.Models()) == 0 {
		// The server was never ready, and has nothing to serve.
		delay = 0
	}
	s.logger.Info("draining", "delay", delay, "timeout", s.flags.drainTimeout)
	time.Sleep(delay)
}

// flushTime keeps a collector that is down from holding up the exit.
const flushTime = 2 * time.Second

func (s *serving) flushTraces() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTime)
	defer cancel()
	s.telemetry.Close(ctx)
}

func (s *serving) shutDown() error {
	ctx, cancel := context.WithTimeout(context.Background(), s.flags.drainTimeout)
	defer cancel()
	s.listeners.close(ctx, func() {
		s.logger.Warn("calls that outlasted --drain-timeout were cut off")
		s.cutOff()
		// This waits for nothing now, and tells those who wait for a load.
		_ = s.server.Close(ctx)
	})
	if err := s.server.Close(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

package main

import (
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"github.com/ortserve/ortserve/models"
	"github.com/ortserve/ortserve/models/server"
	"github.com/ortserve/ortserve/runtimes"
)

// modelFlags are what serve and pull share: how models are found and built.
type modelFlags struct {
	server.Options
	handlerMode         string
	maxMemory           int64
	logLevel, logFormat string
}

func (f *modelFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.Models.Device, "device", "auto", "where models run: auto, cpu, cuda or cuda:N")
	flags.StringVar(&f.Models.DType, "dtype", "auto", "precision of Hugging Face models: auto (on the CPU, exact weights and fp32 sums; on CUDA, bf16 for a bf16 checkpoint and otherwise fp16), fp32, fp16, bf16, int8 or int4")
	flags.Var(&f.HuggingFace.NoFastPaths, "no-fast-paths", "fast paths to do without on CUDA: all, or some of cuda_graphs, device_picks, paged_attention, fused_products, packed_attention and fused_experts")
	flags.StringVar(&f.Models.Task, "task", "", "task of Hugging Face models (default from the model's files)")
	cacheDirVar(flags, &f.Host.CacheDir)
	flags.Var((*byteSize)(&f.Host.MaxCacheBytes), "max-cache-bytes", "converted graphs to keep on disk; 0 keeps all (default half of the disk's room, up to 100GiB)")
	flags.StringVar(&f.Host.Library, "ort-lib", "", "ONNX Runtime's shared library, or its folder (default found, or else fetched)")
	endSection(flags, "Models")
	choiceVar(flags, &f.handlerMode, "handler", []string{"auto", "none"}, "whether to use a model's handler.star or handler.py")
	flags.BoolVar(&f.Handlers.TrustPython, "trust-python", false, "run handler.py or model.py and install its requirements.txt, with all of the server's rights")
	flags.StringVar(&f.Handlers.Python, "python", f.Handlers.Python, "interpreter for handler.py and model.py")
	endSection(flags, "Handlers")
	choiceVar(flags, &f.logLevel, "log-level", []string{"info", "debug", "warn", "error"}, "least severe message to log")
	choiceVar(flags, &f.logFormat, "log-format", []string{"text", "json"}, "format of the log")
	endSection(flags, "Log")
}

func cacheDirVar(flags *pflag.FlagSet, dir *string) {
	flags.StringVar(dir, "cache-dir", "", "folder for converted graphs and the native library (default ortserve in the user's cache)")
}

func (f *modelFlags) newLogger(out io.Writer) *slog.Logger {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "warn": slog.LevelWarn, "error": slog.LevelError}
	options := &slog.HandlerOptions{Level: levels[f.logLevel]}
	if f.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

// startLog is newLogger, with a warning for each variable that looks mistyped.
func (f *modelFlags) startLog(command *cobra.Command) *slog.Logger {
	logger := f.newLogger(command.ErrOrStderr())
	for _, warning := range mistypedVariables(command) {
		logger.Warn(warning)
	}
	return logger
}

// newServer first fills in what the flags left to the machine.
func (f *modelFlags) newServer(sources []string, logger *slog.Logger, grpcOptions ...grpc.ServerOption) *server.Server {
	f.Models.Sources, f.Models.Getenv, f.Version = sources, getenv, version()
	f.Handlers.Ignore = f.handlerMode == "none"
	f.Host.Logger = logger
	if f.maxMemory > 0 {
		f.Host.Memory = runtimes.NewBudget(f.maxMemory)
	}
	f.Host = f.Host.WithDefaults()
	f.maxMemory = f.Host.Memory.Free()
	return server.New(f.Options, grpcOptions...)
}

func sourcesOrDefault(sources []string) ([]string, error) {
	if err := models.CheckVariables(os.Environ()); err != nil {
		return nil, err
	}
	if len(sources) > 0 {
		return sources, nil
	}
	return models.DefaultSources(getenv)
}

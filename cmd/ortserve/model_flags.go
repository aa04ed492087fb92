package main

import (
	"cmp"
	"io"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ortserve/ortserve/models"
	"github.com/ortserve/ortserve/models/hub"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface"
	"github.com/ortserve/ortserve/runtimes/onnx"
)

// modelFlags are what serve and pull share: how models are found and built.
type modelFlags struct {
	host                runtimes.Host
	text                huggingface.Options
	handlers            handlerFlags
	repository          models.Options
	maxMemory           int64
	logLevel, logFormat string
}

func (f *modelFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.repository.Device, "device", "auto", "where models run: auto, cpu, cuda or cuda:N")
	flags.StringVar(&f.repository.DType, "dtype", "auto", "precision of Hugging Face models: auto (fp32 on the CPU; on CUDA, bf16 for a bf16 checkpoint and otherwise fp16), fp32, fp16, bf16, int8 or int4")
	flags.StringVar(&f.repository.Task, "task", "", "task of Hugging Face models (default from the model's files)")
	flags.StringVar(&f.host.CacheDir, "cache-dir", "", "folder for converted graphs and the native library (default ortserve in the user's cache)")
	flags.Var((*byteSize)(&f.host.MaxCacheBytes), "max-cache-bytes", "converted graphs to keep on disk; 0 keeps all (default half of the disk's room, up to 100GiB)")
	f.host.MaxCacheBytes = -1 // Set afterwards, so that the help does not print it.
	flags.StringVar(&f.host.Library, "ort-lib", "", "ONNX Runtime's shared library, or its folder (default found, or else fetched)")
	endSection(flags, "Models")
	f.handlers.register(flags)
	endSection(flags, "Handlers")
	choiceVar(flags, &f.logLevel, "log-level", []string{"info", "debug", "warn", "error"}, "least severe message to log")
	choiceVar(flags, &f.logFormat, "log-format", []string{"text", "json"}, "format of the log")
	endSection(flags, "Log")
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

// newRepository fills in what the flags left to the machine, and wires the
// runtimes to the repository.
func (f *modelFlags) newRepository(sources []string, logger *slog.Logger) *models.Repository {
	f.host.Logger = logger
	if f.maxMemory > 0 {
		f.host.Memory = runtimes.NewBudget(f.maxMemory)
	}
	f.host = f.host.WithDefaults()
	f.maxMemory = f.host.Memory.Free()

	options := f.repository
	options.Sources, options.Logger, options.Getenv = sources, logger, getenv
	options.Name, options.Version = cmp.Or(options.Name, "ortserve"), cmp.Or(options.Version, version())
	options.Runtimes = []runtimes.Runtime{huggingface.New(f.host, f.text), onnx.New(f.host)}
	options.Handlers = f.handlers.newHandlers(f.host)
	options.OpenHub = hub.New(hub.Options{Logger: logger, Progress: os.Stderr}).Open
	return models.New(options)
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

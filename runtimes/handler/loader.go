package handler

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/nearmiss"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/handler/internal/python"
	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	"github.com/ortserve/ortserve/runtimes/handler/internal/star"
	"github.com/ortserve/ortserve/runtimes/handler/internal/worker"
	v2 "github.com/ortserve/ortserve/v2"
)

const maxStarlarkWorkers = 8

// loader turns one model's source into running code.
type loader struct {
	host    runtimes.Host
	options Options
	source  *source
	logger  *slog.Logger
	// triton is set for a TritonPythonModel, to the arguments of its initialize.
	triton map[string]string
}

// start takes the folder to build an EndpointHandler with, which is empty for hooks.
func (l loader) start(ctx context.Context, model python.Folder) (code *worker.Pool, err error) {
	if l.source.name == runtimes.StarlarkHandler {
		code, err = l.startStarlark(ctx)
	} else {
		code, err = l.startPython(ctx, model)
	}
	switch {
	case err != nil && ctx.Err() == nil:
		// The status that this would give a request is not a load's.
		return nil, v2.Errorf(v2.Invalid, "%s", err.Error())
	case err != nil:
		return nil, err
	}
	if err := l.checkHooks(code); err != nil {
		return nil, errors.Join(err, code.Close())
	}
	l.logger.Info("handler loaded", "file", l.source.name, "source", l.source.files.String())
	return code, nil
}

// checkHooks takes a function that nothing calls, and that is nearly named as a
// missing hook, for a slip.
func (l loader) checkHooks(code *worker.Pool) error {
	if l.source.isEndpoint {
		return nil
	}
	for _, function := range code.Functions() {
		if hook := hookMeantBy(function); hook != "" && !code.Defines(hook) {
			return v2.Errorf(v2.Invalid, "%s: %s is not a hook, and nothing calls it (did you mean %s?); rename or remove it", l.source.name, function, hook)
		}
	}
	if !slices.ContainsFunc(script.Hooks, code.Defines) {
		return v2.Errorf(v2.Invalid, "%s defines none of preprocess, postprocess and on_chunk", l.source.name)
	}
	return nil
}

// hookMeantBy is the hook that a function's name is a slip for, if any.
func hookMeantBy(function string) string {
	if strings.HasPrefix(function, "_") {
		return ""
	}
	return nearmiss.Of(function, script.Hooks)
}

func (l loader) startStarlark(ctx context.Context) (*worker.Pool, error) {
	o := l.options
	limits := star.Limits{MaxSteps: uint64(o.MaxSteps), Timeout: o.HookTimeout, MaxMemory: o.MaxMemory, MaxValueBytes: int(o.MaxValueBytes)}
	options := l.workerOptions()
	// With a second worker, one stuck call holds up no other.
	options.Workers, options.MaxWorkers = 1, min(max(2, l.host.Threads), maxStarlarkWorkers)
	return star.Start(ctx, l.source.code, limits, options)
}

func (l loader) workerOptions() worker.Options {
	return worker.Options{MaxQueue: l.host.MaxQueue, MaxValueBytes: int(l.options.MaxValueBytes), Logger: l.logger}
}

func (l loader) startPython(ctx context.Context, model python.Folder) (*worker.Pool, error) {
	folder, interpreter, err := l.pythonEnvironment(ctx)
	if err != nil {
		return nil, err
	}
	o, options := l.options, l.workerOptions()
	options.Workers = o.Workers
	options.StartTimeout = worker.Timeout{Limit: o.StartTimeout, Flag: "--python-start-timeout"}
	options.CallTimeout = worker.Timeout{Limit: o.HookTimeout, Flag: "--hook-timeout"}
	if l.source.isEndpoint {
		options.CallTimeout = worker.Timeout{Limit: o.EndpointTimeout, Flag: "--endpoint-timeout"}
	}
	return python.Start(ctx, python.Config{
		Options: options, Interpreter: interpreter, File: l.source.name, Source: l.source.code, Folder: folder, Model: model, Triton: l.triton,
		Threads: max(1, l.host.Threads/o.Workers), LogInputErrors: o.LogInputErrors,
	})
}

func (l loader) checkTrust() error {
	if l.options.TrustPython {
		return nil
	}
	return v2.Errorf(v2.Invalid, "%s has a %s, which would run with all of the server's rights; "+
		"pass --trust-python if you trust it, or --handler none to serve the model without it", l.source.files, l.source.name)
}

// pythonEnvironment needs trust too, since installing a package runs its code.
func (l loader) pythonEnvironment(ctx context.Context) (folder python.Folder, interpreter string, err error) {
	if err := l.checkTrust(); err != nil {
		return folder, "", err
	}
	if folder, err = l.source.fetch(ctx); err != nil {
		return folder, "", err
	}
	requirements, err := readFile(ctx, l.source.files, python.RequirementsFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return folder, "", err
	}
	environment := python.Environment{Python: l.options.Python, Dir: folder.Dir, Requirements: requirements, CacheDir: l.host.CacheDir, Logger: l.logger}
	interpreter, err = environment.Prepare(ctx)
	return folder, interpreter, err
}

// prepare does what start would download or build. It runs no Python handler.
func (l loader) prepare(ctx context.Context) error {
	if l.source.name == runtimes.StarlarkHandler {
		code, err := l.start(ctx, python.Folder{})
		if err != nil {
			return err
		}
		return code.Close()
	}
	_, _, err := l.pythonEnvironment(ctx)
	return err
}

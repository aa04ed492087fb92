// Package python runs a handler.py in worker processes.
package python

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"os/exec"
	"strconv"
	"sync"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	"github.com/ortserve/ortserve/runtimes/handler/internal/worker"
	"github.com/ortserve/ortserve/runtimes/realpath"
)

//go:embed worker.py
var workerCode string

//go:embed triton_backend.py
var tritonCode string

const (
	// With -c the working folder leads the path, and a sibling module named like
	// one of the standard library's would break the worker's own imports.
	prelude = "import sys; sys.path[:] = filter(None, sys.path); exec(compile(sys.argv.pop(), '<ortserve>', 'exec'))"
	// watchdogCode ends its process group once its input closes.
	watchdogCode = "import os; os.read(0, 1); os.killpg(0, 9)"
)

// Config describes a handler and its workers.
type Config struct {
	worker.Options
	// Interpreter is an absolute path.
	Interpreter string
	// Source is the handler's code, and Folder holds it as File, which defaults to handler.py.
	File   string
	Source []byte
	Folder
	// Model is what an EndpointHandler is built with. It is empty for hooks.
	Model Folder
	// Triton is set for a TritonPythonModel, to the arguments of its initialize.
	Triton map[string]string
	// Threads is each worker's share of the CPU.
	Threads int
	// LogInputErrors leaves the messages in the tracebacks of calls.
	LogInputErrors bool
}

// Start returns once every worker has loaded the handler.
func Start(ctx context.Context, config Config) (*worker.Pool, error) {
	l := &launcher{config: config}
	var err error
	if l.code, err = keep(config.Folder); err != nil {
		return nil, err
	}
	if l.model = l.code; config.Model.Dir != config.Dir {
		if l.model, err = keep(config.Model); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(l.code.bringHome(), l.model.bringHome()); err != nil {
		return nil, errors.Join(err, l.close())
	}
	if err := l.use(l.code.current(), l.model.current()); err != nil {
		return nil, errors.Join(err, l.close())
	}
	return worker.Start(ctx, config.Options, *l.program)
}

// launcher has every worker start from the files that the first did.
type launcher struct {
	config Config

	mu          sync.Mutex
	code, model *keptFolder
	// program runs the handler in dir, and builds an EndpointHandler with modelDir.
	program       *worker.Program
	dir, modelDir string
}

func (l *launcher) again() (*worker.Program, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	dir, err := l.code.asLoaded()
	if err != nil {
		return nil, err
	}
	modelDir, err := l.model.asLoaded()
	if err == nil && (dir != l.dir || modelDir != l.modelDir) {
		l.config.Logger.Warn("the handler's files have changed since it was loaded, so its workers start from a copy of the earlier ones")
		err = l.use(dir, modelDir)
	}
	return l.program, err
}

func (l *launcher) use(dir, modelDir string) error {
	// Workers report their files by the folder's real name.
	realDir, err := realpath.Of(dir)
	if err != nil {
		return err
	}
	file := cmp.Or(l.config.File, runtimes.PythonHandler)
	description := map[string]any{"file": file, "source": l.config.Source, "model_dir": modelDir, "log_input_errors": l.config.LogInputErrors}
	if l.config.Triton != nil {
		description["triton"] = map[string]any{"backend": tritonCode, "arguments": l.config.Triton}
	}
	start, err := json.Marshal(description)
	if err != nil {
		return err
	}
	l.dir, l.modelDir = dir, modelDir
	l.program = &worker.Program{
		Language: "Python", File: file, QueueFlags: "--max-queue, --python-workers", DeathHint: "the server's log has what it printed",
		Start: start, StackDir: realDir, Again: l.again, Close: l.close,
		Encode: func(arguments []any) ([]byte, error) { return script.AppendJSON(nil, arguments), nil },
		Command: func() (command, watchdog *exec.Cmd) {
			command = exec.Command(l.config.Interpreter, "-c", prelude, workerCode)
			// Later values win, so these two are only defaults.
			command.Env = append([]string{"OMP_NUM_THREADS=" + strconv.Itoa(l.config.Threads), "ORT_DISABLE_TELEMETRY=1"}, environment()...)
			command.Dir = realDir
			return command, watchdogFor(command)
		},
	}
	return nil
}

func (l *launcher) close() error { return errors.Join(l.code.close(), l.model.close()) }

func watchdogFor(python *exec.Cmd) *exec.Cmd {
	watchdog := exec.Command(python.Path, "-I", "-S", "-c", watchdogCode)
	watchdog.Env = python.Env
	return watchdog
}

func environment() []string {
	// Bytecode written beside a handler would count as a change to its model.
	return append(worker.Environment(), "PYTHONDONTWRITEBYTECODE=1", "PYTHONUNBUFFERED=1", "PYTHONIOENCODING=utf-8:backslashreplace")
}

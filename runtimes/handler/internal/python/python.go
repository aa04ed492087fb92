// Package python runs a handler.py in worker processes.
package python

import (
	"context"
	_ "embed"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	"github.com/ortserve/ortserve/runtimes/handler/internal/worker"
)

const file = runtimes.PythonHandler

//go:embed worker.py
var workerCode string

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
	// Source is the handler's code, and Dir its folder.
	Source []byte
	Dir    string
	// ModelDir is what an EndpointHandler is built with. It is empty for hooks.
	ModelDir string
	// Threads is each worker's share of the CPU.
	Threads int
}

// Start returns once every worker has loaded the handler.
func Start(ctx context.Context, config Config) (*worker.Pool, error) {
	// Workers report their files by the folder's real name.
	dir, err := filepath.EvalSymlinks(config.Dir)
	if err != nil {
		return nil, err
	}
	start, err := json.Marshal(map[string]any{"source": config.Source, "model_dir": config.ModelDir})
	if err != nil {
		return nil, err
	}
	return worker.Start(ctx, config.Options, worker.Program{
		Language: "Python", File: file, QueueFlags: "--max-queue, --python-workers", DeathHint: "the server's log has what it printed",
		Start: start, StackDir: dir,
		Encode: func(arguments []any) ([]byte, error) { return script.AppendJSON(nil, arguments), nil },
		Command: func() (command, watchdog *exec.Cmd) {
			command = exec.Command(config.Interpreter, "-c", prelude, workerCode)
			// Later values win, so these two are only defaults.
			command.Env = append([]string{"OMP_NUM_THREADS=" + strconv.Itoa(config.Threads), "ORT_DISABLE_TELEMETRY=1"}, environment()...)
			command.Dir = dir
			return command, watchdogFor(command)
		},
	})
}

func watchdogFor(python *exec.Cmd) *exec.Cmd {
	watchdog := exec.Command(python.Path, "-I", "-S", "-c", watchdogCode)
	watchdog.Env = python.Env
	return watchdog
}

func environment() []string {
	// Bytecode written beside a handler would count as a change to its model.
	return append(worker.Environment(), "PYTHONDONTWRITEBYTECODE=1", "PYTHONUNBUFFERED=1", "PYTHONIOENCODING=utf-8:backslashreplace")
}

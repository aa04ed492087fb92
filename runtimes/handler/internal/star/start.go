// Package star runs a handler.star, which has no way to reach files or the
// network. Its workers are copies of this program: the interpreter can neither
// interrupt nor bound one operator, so only a process of its own keeps a hook's
// huge or deep value from ending the server.
package star

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/ortserve/ortserve/runtimes/handler/internal/worker"
)

// workerName is the first argument of a copy that is to be a worker.
const workerName = "ortserve-starlark"

// overtime lets a worker report a timeout itself, with the line, and live on.
const overtime = time.Second

// startMessage is the first that a worker gets.
type startMessage struct {
	Source []byte
	Limits Limits
}

// Start returns once a worker has run the file's top level. The timeouts of
// options follow from limits.
func Start(ctx context.Context, source []byte, limits Limits, options worker.Options) (*worker.Pool, error) {
	self, err := ownProgram()
	if err != nil {
		return nil, err
	}
	start, err := json.Marshal(startMessage{source, limits})
	if err != nil {
		return nil, err
	}
	options.CallTimeout = worker.Timeout{Limit: limits.Timeout, Overtime: overtime, Flag: "--hook-timeout"}
	// A busy machine is slow to start a process.
	options.StartTimeout = worker.Timeout{Limit: limits.Timeout, Overtime: 30 * overtime, Flag: "--hook-timeout"}
	return worker.Start(ctx, options, worker.Program{
		Language: "Starlark", File: file, QueueFlags: "--max-queue",
		DeathHint: "most likely the hook made a value far too large (--max-starlark-memory) or too deep",
		Start:     start, Encode: encodeArguments,
		Command: func() (command, watchdog *exec.Cmd) {
			// Few threads and one malloc arena keep its address space close to what it uses.
			environment := append(worker.Environment(), "GOMAXPROCS=1", "MALLOC_ARENA_MAX=1", "GOTRACEBACK=none")
			return &exec.Cmd{Path: self, Args: []string{workerName}, Env: environment}, nil
		},
	})
}

func ownProgram() (string, error) {
	if runtime.GOOS == "linux" {
		// This still names the running program after an upgrade has replaced its file.
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

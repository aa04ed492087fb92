// Package python runs a handler.py in supervised worker processes.
package python

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	v2 "github.com/ortserve/ortserve/v2"
)

const file = runtimes.PythonHandler

// Config describes a handler and its workers.
type Config struct {
	// Interpreter is an absolute path.
	Interpreter string
	// Source is the handler's code, and Dir its folder.
	Source []byte
	Dir    string
	// ModelDir is what an EndpointHandler is built with. It is empty for hooks.
	ModelDir string

	Workers int
	// Threads is each worker's share of the CPU.
	Threads                   int
	StartTimeout, CallTimeout Timeout
	MaxQueue, MaxValueBytes   int
	Logger                    *slog.Logger
}

// The pauses between attempts to restart a worker that will not start.
const (
	firstPause = 250 * time.Millisecond
	lastPause  = 30 * time.Second
)

// Pool is a handler's workers. Each has a goroutine that feeds and replaces it.
type Pool struct {
	config    Config
	functions []string
	jobs      chan *job
	// pending counts the calls that wait or run, and failing the workers whose
	// last start failed.
	pending, failing atomic.Int64

	stop        context.CancelFunc
	supervisors sync.WaitGroup
}

type job struct {
	function  string
	arguments []byte
	done      chan struct{}
	value     json.RawMessage
	err       error
}

// Start returns once every worker has loaded the handler.
func Start(ctx context.Context, config Config) (_ *Pool, err error) {
	// Workers report their files by the folder's real name.
	if config.Dir, err = filepath.EvalSymlinks(config.Dir); err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	p := &Pool{config: config, jobs: make(chan *job), stop: stop}
	// One at a time, so that a handler's downloads and its peak of memory happen once.
	for range config.Workers {
		w, err := startWorker(ctx, &p.config)
		if err != nil {
			return nil, errors.Join(err, p.Close())
		}
		p.functions = w.functions
		p.supervisors.Go(func() { p.supervise(life, w) })
	}
	return p, nil
}

// Defines implements [script.Script].
func (p *Pool) Defines(function string) bool { return slices.Contains(p.functions, function) }

// Close implements [script.Script].
func (p *Pool) Close() error {
	p.stop()
	p.supervisors.Wait()
	return nil
}

// CheckQueue implements [script.Script].
func (p *Pool) CheckQueue() error { return p.checkRoomFor(p.pending.Load() + 1) }

func (p *Pool) checkRoomFor(calls int64) error {
	if calls > int64(p.config.MaxQueue+p.config.Workers) {
		return v2.Errorf(v2.Overloaded, "the model is overloaded: %d calls wait for its handler (--max-queue, --python-workers); retry shortly", p.config.MaxQueue)
	}
	return nil
}

// Call implements [script.Script]. A call whose caller leaves runs to its end,
// since stopping it would cost every later call a restart.
func (p *Pool) Call(ctx context.Context, function string, arguments ...any) (json.RawMessage, error) {
	defer p.pending.Add(-1)
	if err := p.checkRoomFor(p.pending.Add(1)); err != nil && (function == script.Preprocess || function == script.Endpoint) {
		return nil, err
	}
	encoded := script.AppendJSON(nil, arguments)
	for {
		j := &job{function: function, arguments: encoded, done: make(chan struct{})}
		select {
		case p.jobs <- j:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		select {
		case <-j.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if !errors.Is(j.err, errUndelivered) {
			return j.value, j.err
		}
	}
}

func (p *Pool) supervise(ctx context.Context, w *worker) {
	for w != nil {
		select {
		case j := <-p.jobs:
			j.value, j.err = w.call(ctx, j.function, j.arguments, p.config.CallTimeout)
			close(j.done)
		case <-w.exited:
			w.broken = true
		case <-ctx.Done():
			w.stop()
			return
		}
		if w.broken {
			w.stop()
			w = p.replace(ctx, w)
		}
	}
}

// replace returns nil if the pool closes first.
func (p *Pool) replace(ctx context.Context, old *worker) *worker {
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, lastPause) {
		p.config.Logger.Warn("restarting a Python worker", "ended", old.ending())
		w, err := startWorker(ctx, &p.config)
		if err == nil || ctx.Err() != nil {
			return w
		}
		p.config.Logger.Error("a Python worker did not start", "error", err, "retry_in", pause)
		p.waitOut(ctx, pause, err)
	}
	return nil
}

// waitOut refuses calls during the pause, if no other worker can take them.
func (p *Pool) waitOut(ctx context.Context, pause time.Duration, cause error) {
	defer p.failing.Add(-1)
	var unanswerable chan *job
	if p.failing.Add(1) == int64(p.config.Workers) {
		unanswerable = p.jobs
	}
	ctx, cancel := context.WithTimeout(ctx, pause)
	defer cancel()
	for {
		select {
		case j := <-unanswerable:
			// The cause's own status is not this call's.
			j.err = v2.Errorf(v2.NotReady, "the Python worker does not restart: %s", cause.Error())
			close(j.done)
		case <-ctx.Done():
			return
		}
	}
}

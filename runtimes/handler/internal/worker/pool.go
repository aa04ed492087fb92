// Package worker runs a handler in supervised processes.
package worker

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	"github.com/ortserve/ortserve/runtimes/internal/turns"
	v2 "github.com/ortserve/ortserve/v2"
)

// Options bound a handler's workers.
type Options struct {
	// Workers start with the pool. While calls wait it adds more, up to MaxWorkers.
	Workers, MaxWorkers       int
	StartTimeout, CallTimeout Timeout
	MaxQueue, MaxValueBytes   int
	Logger                    *slog.Logger
}

// Program is what differs between the languages.
type Program struct {
	// Language, File, QueueFlags and DeathHint go into errors.
	Language, File, QueueFlags, DeathHint string
	// Command makes a worker's. The watchdog must end its process group once its
	// input closes, as that does however the server dies. It may be nil for a
	// worker that starts no process and notices the server's end while it is busy.
	Command func() (command, watchdog *exec.Cmd)
	// Start is the payload of the first message, whose answer lists the handler's functions.
	Start  []byte
	Encode func(arguments []any) ([]byte, error)
	// StackDir, if set, holds the handler's files, and SIGUSR1 has a worker print its stack.
	StackDir string
	// Again, if set, gives the program for a later worker, which must run what the
	// first did. It returns another only when the last one would no longer do so.
	Again func() (*Program, error)
	// Close, if set, is called once the workers have ended.
	Close func() error
}

const (
	// The pauses between attempts to restart a worker that will not start.
	firstPause = 250 * time.Millisecond
	lastPause  = 30 * time.Second
	// longWait for a worker is worth starting another.
	longWait = 50 * time.Millisecond
)

// Pool is a handler's workers, safe for concurrent use. Each has a goroutine
// that feeds and replaces it.
type Pool struct {
	options   Options
	program   Program
	functions []string
	jobs      chan *job
	// slow gets word of a call that has waited long.
	slow chan struct{}
	// pending holds the calls that wait or run. The one inside next is offered to the workers.
	pending *turns.Lobby
	next    *turns.Gate
	// size counts the workers.
	size   atomic.Int64
	health *health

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

// Start returns once the first workers have loaded the handler.
func Start(ctx context.Context, options Options, program Program) (*Pool, error) {
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	p := &Pool{options: options, program: program, jobs: make(chan *job), slow: make(chan struct{}), health: newHealth(program.Language), stop: stop}
	p.pending, p.next = turns.NewLobby(options.MaxQueue+options.Workers), turns.NewGate(1)
	// One at a time, so that a handler's downloads and its peak of memory happen once.
	for range options.Workers {
		began := time.Now()
		w, err := startWorker(ctx, &p.options, &p.program)
		if err != nil {
			return nil, errors.Join(err, p.Close())
		}
		p.health.allowFor(time.Since(began))
		p.functions = w.functions
		p.add(life, w)
	}
	p.supervisors.Go(func() { p.grow(life) })
	return p, nil
}

func (p *Pool) add(ctx context.Context, w *worker) {
	p.size.Add(1)
	p.health.gain()
	p.supervisors.Go(func() { p.supervise(ctx, w) })
}

func (p *Pool) grow(ctx context.Context) {
	for p.size.Load() < int64(p.options.MaxWorkers) {
		select {
		case <-p.slow:
		case <-ctx.Done():
			return
		}
		if w, err := p.startAgain(ctx); err == nil {
			p.add(ctx, w)
		} else if ctx.Err() == nil {
			p.options.Logger.Warn("one more "+p.program.Language+" worker did not start", "error", err)
		}
	}
}

// Functions names what the server may call, and the functions that the handler leaves unused.
func (p *Pool) Functions() []string { return p.functions }

// Defines reports whether the function is among them.
func (p *Pool) Defines(function string) bool { return slices.Contains(p.functions, function) }

// Close ends the workers.
func (p *Pool) Close() error {
	p.stop()
	p.supervisors.Wait()
	if p.program.Close != nil {
		return p.program.Close()
	}
	return nil
}

// Fault is why the pool has no worker, unless it has one or has only just lost it.
func (p *Pool) Fault() error { return p.health.fault() }

// CheckQueue refuses a new request while no worker will start, or too many calls wait.
// Call minds the queue for Preprocess and Endpoint, and never for a request that is under way.
func (p *Pool) CheckQueue(ctx context.Context) error {
	if _, err := p.health.refusal(); err != nil {
		return err
	}
	if p.pending.Check(runtimes.Client(ctx)) != nil {
		return p.overloaded()
	}
	return nil
}

func (p *Pool) overloaded() error {
	return v2.Errorf(v2.Overloaded, "the model is overloaded: %d calls wait for its handler (%s); retry shortly", p.options.MaxQueue, p.program.QueueFlags)
}

func startsRequest(function string) bool {
	return function == script.Preprocess || function == script.Endpoint
}

func (p *Pool) join(client, function string) (leave func(), _ error) {
	if !startsRequest(function) {
		return p.pending.Rejoin(client), nil
	}
	leave, err := p.pending.Join(client)
	if err != nil {
		return nil, p.overloaded()
	}
	return leave, nil
}

// Call returns the function's value as JSON, in which NaN is null and the
// infinities are strings. Arguments have the types of [v2.Parameters], or are
// [json.RawMessage]. The value of OnChunk comes in a list, followed by its last
// argument as the call left it.
//
// A call whose caller leaves runs to its end, since
// stopping it would cost every later call a restart.
func (p *Pool) Call(ctx context.Context, function string, arguments ...any) (json.RawMessage, error) {
	leave, err := p.join(runtimes.Client(ctx), function)
	if err != nil {
		return nil, err
	}
	defer leave()
	encoded, err := p.program.Encode(arguments)
	if err != nil {
		return nil, err
	}
	for {
		j := &job{function: function, arguments: encoded, done: make(chan struct{})}
		if err := p.deliver(ctx, j); err != nil {
			return nil, err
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

func (p *Pool) deliver(ctx context.Context, j *job) error {
	if startsRequest(j.function) {
		defer runtimes.BeginWait(ctx)()
	}
	patience := time.After(longWait)
	if err := p.next.Enter(ctx, runtimes.Client(ctx)); err != nil {
		return err
	}
	defer p.next.Leave()
	var slow chan struct{}
	for {
		refusing, err := p.health.refusal()
		if err != nil {
			return err
		}
		select {
		case p.jobs <- j:
			return nil
		case <-refusing:
		case <-ctx.Done():
			return ctx.Err()
		case <-patience:
			slow = p.slow
		case slow <- struct{}{}:
			slow = nil
		}
	}
}

func (p *Pool) supervise(ctx context.Context, w *worker) {
	for falseStarts := 0; w != nil; {
		select {
		case j := <-p.jobs:
			j.value, j.err = w.call(ctx, j.function, j.arguments, p.options.CallTimeout)
			close(j.done)
		case <-w.exited:
			w.broken = true
		case <-ctx.Done():
			w.stop()
			return
		}
		if w.broken {
			w.stop()
			p.health.lose(w.ending())
			falseStarts = p.slowCrashLoop(ctx, w, falseStarts)
			w = p.replace(ctx, w)
		}
	}
}

// replace returns nil if the pool closes first.
func (p *Pool) replace(ctx context.Context, old *worker) *worker {
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, lastPause) {
		p.options.Logger.Warn("restarting a "+p.program.Language+" worker", "ended", old.ending())
		w, err := p.startAgain(ctx)
		if err == nil {
			p.health.gain()
			return w
		}
		if ctx.Err() != nil {
			break
		}
		p.retryAfter(ctx, err, pause)
	}
	return nil
}

// startAgain discards a worker whose files changed while it read them.
func (p *Pool) startAgain(ctx context.Context) (*worker, error) {
	if p.program.Again == nil {
		return startWorker(ctx, &p.options, &p.program)
	}
	program, err := p.program.Again()
	for err == nil {
		w, startErr := startWorker(ctx, &p.options, program)
		used := program
		if program, err = p.program.Again(); err == nil && program == used {
			return w, startErr
		}
		if startErr == nil {
			w.stop()
		}
	}
	return nil, err
}

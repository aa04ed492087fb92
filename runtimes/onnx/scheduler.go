package onnx

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/turns"
	v2 "github.com/ortserve/ortserve/v2"
)

type runFunc func(ctx context.Context, inputs []v2.Tensor, outputs []string) ([]v2.Tensor, error)

// withTimeout keeps a graph that loops for ever from holding its place.
func withTimeout(run runFunc, limit time.Duration) runFunc {
	tooLong := v2.Errorf(v2.TimedOut, "the run was stopped after %s; send less work, or raise the model's setting run_timeout", limit)
	return func(ctx context.Context, inputs []v2.Tensor, outputs []string) ([]v2.Tensor, error) {
		limited, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		results, err := run(limited, inputs, outputs)
		if err != nil && limited.Err() != nil && ctx.Err() == nil {
			return nil, tooLong
		}
		return results, err
	}
}

// scheduler bounds a model's runs and the calls that wait for one. A lone call
// runs on its caller's goroutine, and an idle model has no goroutine at all.
type scheduler struct {
	run    runFunc
	policy batchPolicy
	logger *slog.Logger
	// slots has room for each run in progress.
	slots   *turns.Gate
	waiting *turns.Lobby
	// tried is set once calls have had the same answers together as alone, and
	// rowsMixed once a shared run has shown that they may not.
	tried, rowsMixed atomic.Bool

	mu sync.Mutex
	// open holds the queues, by their rows' shapes.
	open    map[string]*queue
	batches sync.WaitGroup

	rows, executions, calls atomic.Uint64
	queueTime, computeTime  atomic.Int64
}

func newScheduler(run runFunc, policy batchPolicy, concurrentRuns, maxQueue int, logger *slog.Logger) *scheduler {
	return &scheduler{
		run: run, policy: policy, logger: logger,
		slots: turns.NewGate(concurrentRuns), waiting: turns.NewLobby(maxQueue), open: map[string]*queue{},
	}
}

// job is one call's work.
type job struct {
	inputs  []v2.Tensor
	outputs []string
	rows    int64
	arrived time.Time
	client  string
	// stopWaiting gives up its place in the queue, and tells the call's observer.
	stopWaiting func()
}

// submit returns the outputs for the inputs, which it stops reading on return.
func (s *scheduler) submit(ctx context.Context, inputs []v2.Tensor, outputs []string) ([]v2.Tensor, error) {
	return s.schedule(ctx, inputs, outputs, !s.policy.imagesOnly)
}

// submitImage is submit for the pixels of a file.
func (s *scheduler) submitImage(ctx context.Context, inputs []v2.Tensor, outputs []string) ([]v2.Tensor, error) {
	return s.schedule(ctx, inputs, outputs, true)
}

func (s *scheduler) schedule(ctx context.Context, inputs []v2.Tensor, outputs []string, mayShare bool) ([]v2.Tensor, error) {
	j := job{inputs: inputs, outputs: outputs, rows: 1, arrived: time.Now(), client: runtimes.Client(ctx)}
	batchable := s.policy.hasRows && len(inputs) == s.policy.inputs
	if batchable {
		j.rows = inputs[0].Shape[0]
	}
	if s.policy.byRows && j.rows > int64(s.policy.maxSize) {
		return nil, v2.Errorf(v2.Invalid, "the request has %d rows, but the model's max_batch_size is %d", j.rows, s.policy.maxSize)
	}
	shared := mayShare && batchable && s.shares() && j.hasWholeRows()
	if (!shared || s.policy.delay == 0) && s.slots.TryEnter() {
		return s.runInSlot(ctx, j)
	}
	leave, err := s.waiting.Join(j.client)
	if err != nil {
		return nil, err
	}
	j.stopWaiting = timeWait(ctx, leave)
	if shared {
		return s.runShared(ctx, j)
	}
	return s.waitAndRun(ctx, j)
}

// timeWait has leave end a wait that begins now.
func timeWait(ctx context.Context, leave func()) func() {
	endWait := runtimes.BeginWait(ctx)
	return func() {
		leave()
		endWait()
	}
}

func (s *scheduler) shares() bool { return s.policy.shared && !s.rowsMixed.Load() }

// waitAndRun runs by itself a job that is counted as waiting.
func (s *scheduler) waitAndRun(ctx context.Context, j job) ([]v2.Tensor, error) {
	err := s.slots.Enter(ctx, j.client)
	j.stopWaiting()
	if err != nil {
		return nil, err
	}
	return s.runInSlot(ctx, j)
}

func (s *scheduler) runInSlot(ctx context.Context, j job) ([]v2.Tensor, error) {
	defer s.slots.Leave()
	started := time.Now()
	results, err := s.run(ctx, j.inputs, j.outputs)
	if err != nil {
		return nil, blame(err)
	}
	s.executions.Add(1)
	s.record(j, started, time.Since(started))
	return results, nil
}

func (s *scheduler) record(j job, started time.Time, computed time.Duration) {
	s.calls.Add(1)
	s.rows.Add(uint64(j.rows))
	s.queueTime.Add(int64(started.Sub(j.arrived)))
	s.computeTime.Add(int64(computed))
}

// counts covers the calls that succeeded, as Triton's statistics do.
func (s *scheduler) counts() runtimes.Counts {
	calls := s.calls.Load()
	return runtimes.Counts{
		Rows:       s.rows.Load(),
		Executions: s.executions.Load(),
		Queue:      v2.Timing{Count: calls, Total: time.Duration(s.queueTime.Load())},
		Compute:    v2.Timing{Count: calls, Total: time.Duration(s.computeTime.Load())},
		Waiting:    s.waiting.Len(),
	}
}

// drain waits for the shared runs that outlive their cancelled callers.
func (s *scheduler) drain() { s.batches.Wait() }

// Package encoder runs encoder models for many callers at once. It groups
// their sequences by length, and never waits for a batch to fill.
package encoder

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/turns"
	v2 "github.com/ortserve/ortserve/v2"
)

// Sequence is one text or pair, tokenized, or one image.
type Sequence struct {
	IDs, Types []int32
	// Patches are an image's pixels, as [graph.InputPatches] has them.
	Patches []float32
	// Wanted are the positions to return rows for, or to average. Nil is all.
	Wanted []int32
}

// Model turns token ids into hidden states or logits. Only the batcher's
// goroutine calls it.
type Model interface {
	// Run returns each sequence's rows, end to end, for the caller to keep.
	Run(ctx context.Context, batch []Sequence) ([][]float32, error)
}

// Options size a batcher.
type Options struct {
	// BatchTokens bounds a batch, padding included. A longer sequence runs alone.
	BatchTokens int
	// PaddingTokens is as much padding as is cheaper than another run.
	PaddingTokens int
	// MaxSequences bounds a batch too, unless it is 0.
	MaxSequences int
	// MaxQueue is the places in the queue.
	MaxQueue int
}

// call is one caller's sequences. The batcher's lock guards it.
type call struct {
	sequences []Sequence
	results   [][]float32
	// waiting indexes the sequences that have not started, shortest first.
	waiting    []int
	unfinished int
	arrived    time.Time
	endWait    func()
	ended      bool
	done       chan error
}

func newCall(sequences []Sequence) *call {
	c := &call{
		sequences: sequences, results: make([][]float32, len(sequences)), waiting: make([]int, len(sequences)),
		unfinished: len(sequences), arrived: time.Now(), done: make(chan error, 1),
	}
	for i := range c.waiting {
		c.waiting[i] = i
	}
	slices.SortStableFunc(c.waiting, func(i, j int) int { return c.length(i) - c.length(j) })
	return c
}

func (c *call) length(index int) int { return len(c.sequences[index].IDs) }

// item is one sequence of a call.
type item struct {
	*call
	index int
}

// Batcher owns the one goroutine that runs a model.
type Batcher struct {
	model   Model
	options Options
	stopped chan struct{}

	mu      sync.Mutex
	changed *sync.Cond
	// calls have sequences waiting, and take turns to lead a batch.
	calls *turns.Queue[*call]
	// running is the batch in progress, which abort ends.
	running []item
	abort   context.CancelFunc
	counts  runtimes.Counts
	closed  bool
}

var errClosed = v2.Errorf(v2.NotReady, "the model was unloaded")

// NewBatcher starts a batcher.
func NewBatcher(model Model, options Options) *Batcher {
	b := &Batcher{model: model, options: options, calls: turns.NewQueue[*call](options.MaxQueue), stopped: make(chan struct{})}
	b.changed = sync.NewCond(&b.mu)
	go b.serve()
	return b
}

// CheckQueue tells whether Run would take so many sequences now, so that a
// caller can refuse before it tokenizes.
func (b *Batcher) CheckQueue(ctx context.Context, sequences int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.checkQueue(ctx, sequences)
}

func (b *Batcher) checkQueue(ctx context.Context, sequences int) error {
	if b.closed {
		return errClosed
	}
	return b.calls.Check(runtimes.Client(ctx), sequences)
}

// Run returns each sequence's rows, all finite. None may be empty. When ctx
// ends, the sequences that have not run are dropped.
func (b *Batcher) Run(ctx context.Context, sequences []Sequence) ([][]float32, error) {
	if err := ctx.Err(); err != nil || len(sequences) == 0 {
		return nil, err
	}
	c := newCall(sequences)
	c.endWait = runtimes.BeginWait(ctx)
	defer c.endWait()
	if err := b.enqueue(ctx, c); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.end(c, ctx.Err())
	})()
	if err := <-c.done; err != nil {
		return nil, err
	}
	return c.results, nil
}

func (b *Batcher) enqueue(ctx context.Context, c *call) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.checkQueue(ctx, len(c.sequences)); err != nil {
		return err
	}
	b.calls.Add(runtimes.Client(ctx), c, len(c.sequences))
	b.changed.Signal()
	return nil
}

// end answers a call once, and stops a run that nobody waits for any more.
func (b *Batcher) end(c *call, err error) {
	if c.ended {
		return
	}
	c.ended = true
	c.done <- err
	if err == nil {
		return
	}
	b.calls.SetLeft(c, 0)
	if b.running != nil && !slices.ContainsFunc(b.running, func(i item) bool { return !i.ended }) {
		b.abort()
	}
}

// Counts never waits for a run.
func (b *Batcher) Counts() runtimes.Counts {
	b.mu.Lock()
	defer b.mu.Unlock()
	counts := b.counts
	counts.Waiting = b.calls.Waiting()
	return counts
}

// Close fails what is unfinished and waits for the goroutine.
func (b *Batcher) Close() {
	b.mu.Lock()
	b.closed = true
	for b.calls.Waiting() > 0 {
		b.end(b.calls.First(), errClosed)
	}
	for _, i := range b.running {
		b.end(i.call, errClosed)
	}
	b.changed.Signal()
	b.mu.Unlock()
	<-b.stopped
}

func (b *Batcher) serve() {
	defer close(b.stopped)
	for {
		ctx, abort := context.WithCancel(context.Background())
		batch := b.next(abort)
		if batch != nil {
			b.execute(ctx, batch)
		}
		abort()
		if batch == nil {
			return
		}
	}
}

// next waits for a batch. It returns nil once the batcher is closed.
func (b *Batcher) next(abort context.CancelFunc) []item {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running = nil
	for b.calls.Waiting() == 0 {
		if b.closed {
			return nil
		}
		b.changed.Wait()
	}
	b.running = plan(b.calls, b.options)
	b.abort = abort
	now := time.Now()
	for _, i := range b.running {
		i.endWait()
		b.counts.Queue.Count++
		b.counts.Queue.Total += now.Sub(i.arrived)
	}
	return b.running
}

// execute runs a batch. What fails in company gets a run of its own, so that no
// sequence can fail another.
func (b *Batcher) execute(ctx context.Context, batch []item) {
	sequences := make([]Sequence, len(batch))
	for n, i := range batch {
		sequences[n] = i.sequences[i.index]
	}
	started := time.Now()
	results, runErr := b.model.Run(ctx, sequences)
	took := time.Since(started)
	errs := make([]error, len(batch))
	for n := range batch {
		if runErr != nil {
			errs[n] = fmt.Errorf("run the model: %w", runErr)
		} else if slices.ContainsFunc(results[n], IsNotFinite) {
			errs[n] = v2.Errorf(v2.Internal, "the model's output is NaN or infinite; if it runs in fp16, use --dtype fp32")
		}
	}

	var again []item
	b.mu.Lock()
	b.counts.Executions++
	for n, i := range batch {
		switch {
		case errs[n] == nil:
			b.counts.Rows++
			b.counts.Compute.Count++
			b.counts.Compute.Total += took
			i.results[i.index] = results[n]
			if i.unfinished--; i.unfinished == 0 {
				b.end(i.call, nil)
			}
		case len(batch) == 1:
			b.end(i.call, errs[n])
		default:
			again = append(again, i)
		}
	}
	b.mu.Unlock()
	for _, i := range again {
		if !b.hasEnded(i.call) {
			b.execute(ctx, []item{i})
		}
	}
}

func (b *Batcher) hasEnded(c *call) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return c.ended
}

// IsNotFinite reports whether value is NaN or infinite.
func IsNotFinite(value float32) bool {
	const exponent = 0x7f800000
	return math.Float32bits(value)&exponent == exponent
}

// Package engine generates tokens for many callers in one running batch.
// Sequences join and leave it at every step. It knows neither the APIs nor
// the library that runs the model.
package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
)

// Model runs a decoder over a KV cache with one slot for each sequence. Only
// the engine's goroutine calls it. Logits stay valid until the next call, and
// may be overwritten.
type Model interface {
	// Resize lays the cache out anew, keeping the first live[slot] tokens of
	// each slot. After an error the cache is empty, with no slots.
	Resize(size CacheSize, live []int) error
	// Copy copies a range of tokens from one slot to another. A range that
	// starts at 0 takes the slot's source with it.
	Copy(to, from, start, end int) error
	// Encode reads an encoder-decoder's source into a slot.
	Encode(slot int, source []int32) error
	// Prefill appends tokens to the cached ones of a slot, and returns the
	// logits that follow the last, or with every those that follow each. A slot
	// with a source takes one token at a time.
	Prefill(slot, cached int, tokens []int32, every bool) ([]float32, error)
	// Decode appends tokens[slot] to the cached[slot] tokens of each of the
	// first slots, and returns their logits, row after row.
	Decode(cached []int, tokens []int32) ([]float32, error)
}

// Options size an engine.
type Options struct {
	// MaxSequences is how many run at once, each beam counting as one, and
	// MaxQueue is the places in the queue.
	MaxSequences, MaxQueue int
	// MaxContext bounds a prompt and its new tokens together, and MaxSource an
	// encoder-decoder's source.
	MaxContext, MaxSource int
	// MaxTokens is the most that the cache could ever hold.
	MaxTokens int
	// PrefixTokens is how much of earlier prompts is kept for reuse.
	PrefixTokens int
	// PrefillTokens is how much prompt one step reads, and so how long running
	// sequences stall for a new one.
	PrefillTokens int
	// Threads is how many goroutines may pick a step's tokens.
	Threads int
	// TokenBytes is what one token of one slot costs in the cache.
	TokenBytes int64
	Budget     *memory.Budget
}

// CanHold reports whether a request could run to its end with the engine to itself.
func (o *Options) CanHold(r *Request) bool {
	tokens := len(r.Prompt) + r.Sampling.MaxNewTokens
	if len(r.Prompt) == 0 || r.Sampling.MaxNewTokens < 1 && !r.onlyScores() || tokens > o.MaxContext || len(r.Source) > o.MaxSource {
		return false
	}
	size := o.rounded(CacheSize{Slots: r.width(), Tokens: tokens, Source: len(r.Source)})
	return size.Slots == r.width() && size.Slots*(size.Tokens+size.Source) <= o.MaxTokens
}

// ErrClosed ends the jobs of an engine that was closed.
var ErrClosed = errors.New("the model was unloaded")

// NoRoomError ends a job that needs more cache than weights now leave.
type NoRoomError struct{ Needed, Left int64 }

func (e *NoRoomError) Error() string {
	return fmt.Sprintf("the request needs %s of cache, but the models that are loaded leave %s",
		humanize.IBytes(uint64(e.Needed)), humanize.IBytes(uint64(e.Left)))
}

// Engine owns a model and the one goroutine that runs it.
type Engine struct {
	options Options
	wake    chan struct{}
	stopped chan struct{}
	// prefixesWanted is set by another that is short of memory.
	prefixesWanted atomic.Bool

	waiting *queue

	mu     sync.Mutex
	counts runtimes.Counts
	// neededBytes is the least cache that would hold the running sequences.
	neededBytes int64
	closed      bool
}

// New starts an engine.
func New(model Model, options Options) *Engine {
	b := newBatch(model, options)
	e := &Engine{options: options, wake: make(chan struct{}, 1), stopped: make(chan struct{}), waiting: b.waiting}
	go e.run(b)
	return e
}

// CheckQueue tells whether Submit would take so many sequences now, so that a
// caller can refuse before it tokenizes.
func (e *Engine) CheckQueue(ctx context.Context, sequences int) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.checkQueue(ctx, sequences)
}

func (e *Engine) checkQueue(ctx context.Context, sequences int) error {
	if e.closed {
		return ErrClosed
	}
	return e.waiting.check(runtimes.Client(ctx), sequences)
}

// Submit queues one sequence for each request. They leave the engine when they
// finish, when ctx ends or when the job is closed.
func (e *Engine) Submit(ctx context.Context, requests []Request) (*Job, error) {
	for _, r := range requests {
		if !e.options.CanHold(&r) {
			return nil, errors.New("the request does not fit the engine's limits")
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.checkQueue(ctx, len(requests)); err != nil {
		return nil, err
	}
	job := newJob(ctx, requests, e.signal)
	e.waiting.add(runtimes.Client(ctx), job)
	e.counts.Waiting += len(requests)
	e.signal()
	return job, nil
}

// Counts are as of the last step, so that they never wait for one.
func (e *Engine) Counts() runtimes.Counts {
	e.mu.Lock()
	counts, needed := e.counts, e.neededBytes
	e.mu.Unlock()
	if counts.Cache.MaxTokens = e.options.MaxTokens; needed > 0 {
		// The cache grows on demand, so what it has now says nothing of what is left.
		counts.Cache.Usage = min(float64(needed)/(float64(counts.Cache.Bytes)+float64(e.options.Budget.Free())), 1)
	}
	return counts
}

// Close fails what is unfinished, frees the cache and waits for the goroutine.
func (e *Engine) Close() {
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	e.signal()
	<-e.stopped
}

func (e *Engine) signal() {
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

func (e *Engine) giveUpPrefixes() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.counts.Cache.PrefixBytes > 0 {
		e.prefixesWanted.Store(true)
		e.signal()
	}
}

func (e *Engine) run(b *batch) {
	defer close(e.stopped)
	defer e.options.Budget.OnShortage(e.giveUpPrefixes)()
	for e.publish(b) {
		if e.prefixesWanted.Swap(false) {
			b.prefixes.clear()
		}
		// What arrives during the step has not been tried, and wakes the engine.
		hadWork := b.waiting.len() > 0 || len(b.running) > 0
		if b.step() {
			continue
		}
		e.publish(b)
		switch {
		case hadWork && b.waiting.len() > 0:
			// Two engines that each kept a part would wait for each other.
			b.cache.release()
			if !b.refuseHopeless() {
				e.options.Budget.AskBack()
				e.sleep(memory.Retry)
			}
		case b.cache.size == CacheSize{}:
			<-e.wake
		case !e.sleep(memory.IdleRelease):
			b.cache.release()
		}
	}
	b.close()
	e.publish(b)
}

// publish updates the counts, and reports whether to go on.
func (e *Engine) publish(b *batch) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.counts, e.neededBytes = b.snapshot(), b.cache.bytes(b.options.rounded(b.need()))
	return !e.closed
}

// sleep reports whether it was woken early.
func (e *Engine) sleep(limit time.Duration) bool {
	select {
	case <-e.wake:
		return true
	case <-time.After(limit):
		return false
	}
}

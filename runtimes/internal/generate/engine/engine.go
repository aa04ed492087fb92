// Package engine generates tokens for many callers in one running batch.
// Sequences join and leave it at every step. It knows neither the APIs nor
// the library that runs the model.
package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
)

// ErrClosed ends the jobs of an engine that was closed.
var ErrClosed = errors.New("the model was unloaded")

var errUnfit = errors.New("the request does not fit the engine's limits")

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
	// memoryWanted is set by another that is short of memory.
	memoryWanted atomic.Bool

	waiting *queue

	mu     sync.Mutex
	counts runtimes.Counts
	// heldBytes is the cache that running sequences hold.
	heldBytes int64
	closed    bool
	// adapterJobs counts the open jobs of each adapter that has any.
	adapterJobs map[string]int
}

// New starts an engine.
func New(model Model, options Options) *Engine {
	b := newBatch(model, options)
	e := &Engine{options: options, wake: make(chan struct{}, 1), stopped: make(chan struct{}), waiting: b.waiting, adapterJobs: map[string]int{}}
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
	} else if sequences == 0 {
		return nil
	}
	return e.waiting.check(runtimes.Client(ctx), sequences)
}

// Submit queues one sequence for each request. They leave the engine when they
// finish, when ctx ends or when the job is closed.
func (e *Engine) Submit(ctx context.Context, requests []Request) (*Job, error) {
	return e.submit(ctx, requests, len(requests))
}

// SubmitMore is Submit for a call that has had its place in the queue. It waits
// for its turn like any other, but a full queue does not cost it the work that is done.
func (e *Engine) SubmitMore(ctx context.Context, requests []Request) (*Job, error) {
	return e.submit(ctx, requests, 0)
}

func (e *Engine) submit(ctx context.Context, requests []Request, places int) (*Job, error) {
	for _, r := range requests {
		if !e.options.CanHold(&r) {
			return nil, errUnfit
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.checkQueue(ctx, places); err != nil {
		return nil, err
	}
	job := newJob(ctx, requests, e.signal)
	e.waiting.add(runtimes.Client(ctx), job)
	e.counts.Waiting += len(requests)
	if len(requests) > 0 && requests[0].Adapter != nil {
		e.countJob(job, requests[0].Adapter)
	}
	e.signal()
	return job, nil
}

// Counts are as of the last step, so that they never wait for one.
func (e *Engine) Counts() runtimes.Counts {
	e.mu.Lock()
	counts, held := e.counts, e.heldBytes
	counts.Adapters = e.adapterUse()
	e.mu.Unlock()
	if counts.Cache.MaxTokens = e.options.MaxTokens; held > 0 {
		// The cache grows on demand, so what it has now says nothing of what is left.
		counts.Cache.Usage = min(float64(held)/(float64(counts.Cache.Bytes+counts.Cache.PrefixBytes)+float64(e.options.Budget.Free())), 1)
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

func (e *Engine) giveMemoryBack() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if cache := e.counts.Cache; cache.PrefixBytes > 0 || e.options.SteadyTokens > 0 && cache.Bytes > e.heldBytes {
		e.memoryWanted.Store(true)
		e.signal()
	}
}

func (e *Engine) run(b *batch) {
	defer close(e.stopped)
	if _, pinned := b.model.(Accelerator); pinned {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
	}
	defer e.options.Budget.OnShortage(e.giveMemoryBack)()
	for e.publish(b) {
		if e.memoryWanted.Swap(false) {
			b.caches.forget()
			b.guard(b.caches.shrink)
		}
		// What arrives during the step has not been tried, and wakes the engine.
		hadWork := b.waiting.len() > 0 || len(b.running) > 0
		if b.step() {
			if b.onlyPostponed() {
				e.sleep(constraintPoll)
			}
			continue
		}
		e.publish(b)
		switch {
		case hadWork && b.waiting.len() > 0:
			// Two engines that each kept a part would wait for each other.
			b.caches.reset()
			if !b.refuseHopeless() {
				e.options.Budget.AskBack()
				e.sleep(memory.Retry)
			}
		case b.caches.bytes((*cache).idle) == b.caches.bytes((*cache).Capacity):
			<-e.wake
		case !e.sleep(memory.IdleRelease):
			b.guard(b.caches.rest)
		}
	}
	b.close()
	e.publish(b)
}

// publish updates the counts, and reports whether to go on.
func (e *Engine) publish(b *batch) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.counts, e.heldBytes = b.snapshot(), b.caches.bytes((*cache).Held)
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

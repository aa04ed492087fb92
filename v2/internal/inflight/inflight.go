// Package inflight shares a budget of memory among the requests that a server
// is reading or running.
//
// A request is charged for what has arrived, not for what it declares, and is
// refused as soon as it does not fit, so the last of a crowd always gets
// through. One on a stream may wait instead, since a refusal ends the stream.
package inflight

import (
	"context"
	"sync"
)

const (
	// Step is the most that a small request has, and how much of any request
	// must arrive within each time-out.
	Step = 64 << 10

	// copies of its bytes that a request comes to: as received, as decoded, as
	// the model's input or output, and as a reply.
	copies    = 4
	smallCost = copies * Step
	// An eighth of the budget is kept for small requests.
	smallShare = 8
	// bytesPerWaiter is what HTTP/2 may buffer behind a request that waits. All
	// that wait may have as much again as the budget.
	bytesPerWaiter = 1 << 20
)

// Cost is the memory that size bytes of a request take, before what its
// structure adds.
func Cost(size int64) int64 { return copies * size }

// Budget is safe for concurrent use.
type Budget struct {
	limit int64
	// refusal makes the error for a cost that does not fit now, or ever.
	refusal func(cost int64, never bool) error

	mu sync.Mutex
	// unsent is replies, which exist already and so may pass the limit.
	held, unsent int64
	// waiters are the holds in Await, and stuck is their part of held.
	waiters, stuck int64
	// freed is closed at the next release, and is nil while nobody waits.
	freed chan struct{}
}

// New makes a budget of limit bytes.
func New(limit int64, refusal func(cost int64, never bool) error) *Budget {
	return &Budget{limit: limit, refusal: refusal}
}

// room is the most that a request of this cost may hold, now and ever.
func (b *Budget) room(cost int64) (now, ever int64) {
	if cost <= smallCost {
		return b.limit - b.held, b.limit
	}
	ever = b.limit - b.limit/smallShare
	return ever - b.held - b.unsent, ever
}

func (b *Budget) check(cost int64) error {
	if now, ever := b.room(cost); cost > now && cost > 0 {
		return b.refusal(cost, cost > ever)
	}
	return nil
}

// Expect refuses a request of a declared size before it is read, if it would
// not fit now. It reserves nothing.
func (b *Budget) Expect(size int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.check(Cost(size))
}

func (b *Budget) wake() {
	if b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

// Reply counts size bytes against large requests until sent is first called.
func (b *Budget) Reply(size int64) (sent func()) {
	add := func(size int64) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.unsent += size
		b.wake()
	}
	add(size)
	return sync.OnceFunc(func() { add(-size) })
}

// Hold is one request's part of a budget.
type Hold struct {
	budget *Budget
	// These are guarded by the budget's lock.
	cost     int64
	released bool
}

// Hold starts at nothing.
func (b *Budget) Hold() *Hold { return &Hold{budget: b} }

// Receiving charges an unfinished request for the size that has arrived. The
// first Step is free, so that no slow sender holds the small requests' share.
func (h *Hold) Receiving(size int64) error {
	if size <= Step {
		return nil
	}
	return h.change(func(cost int64) int64 { return max(cost, Cost(size)) })
}

// Await raises the hold to cost, waiting for room. It is refused if too many
// wait, or if it would keep memory from them while it waited for theirs.
func (h *Hold) Await(ctx context.Context, cost int64) error {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	fits := func() bool {
		now, _ := b.room(cost)
		return cost <= h.cost || cost <= now+h.cost
	}
	_, ever := b.room(cost)
	// The newest waiter that holds any needs nothing of the others, so one can always go on.
	mayWait := cost <= ever && (h.cost == 0 || cost <= ever-b.stuck) && b.waiters*bytesPerWaiter < b.limit
	for mayWait && !fits() {
		if err := h.wait(ctx); err != nil {
			return err
		}
	}
	return h.set(max(cost, h.cost))
}

// wait lets go of the budget's lock until the next release.
func (h *Hold) wait(ctx context.Context) error {
	b, kept := h.budget, h.cost
	if b.freed == nil {
		b.freed = make(chan struct{})
	}
	freed := b.freed
	b.waiters, b.stuck = b.waiters+1, b.stuck+kept
	b.mu.Unlock()
	select {
	case <-freed:
	case <-ctx.Done():
	}
	b.mu.Lock()
	b.waiters, b.stuck = b.waiters-1, b.stuck-kept
	return ctx.Err()
}

// Set makes the hold cost in all. If that does not fit, the hold is released.
func (h *Hold) Set(cost int64) error { return h.change(func(int64) int64 { return cost }) }

// Add is Set for more on top of what is held.
func (h *Hold) Add(more int64) error {
	if more == 0 {
		return nil
	}
	return h.change(func(cost int64) int64 { return cost + more })
}

// Grow is Add for a request that has begun its work, and so keeps what it holds
// if more does not fit. It returns what the hold comes to with more, and the most
// that it ever may. A hold that has been released stays so.
func (h *Hold) Grow(more int64) (fits bool, cost, ever int64) {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	cost = h.cost + more
	now, ever := b.room(cost)
	if fits = more <= max(now, 0); fits && !h.released {
		h.cost, b.held = cost, b.held+more
		if more < 0 {
			b.wake()
		}
	}
	return fits, cost, ever
}

// Overdraw is Grow whether or not more fits.
func (h *Hold) Overdraw(more int64) {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if !h.released {
		h.cost, b.held = h.cost+more, b.held+more
	}
}

type holdKey struct{}

// NewContext carries a request's hold to the code that answers it.
func NewContext(ctx context.Context, h *Hold) context.Context {
	return context.WithValue(ctx, holdKey{}, h)
}

// FromContext is nil outside a request.
func FromContext(ctx context.Context) *Hold {
	h, _ := ctx.Value(holdKey{}).(*Hold)
	return h
}

// Release may be called more than once.
func (h *Hold) Release() {
	_ = h.change(func(int64) int64 {
		h.released = true
		return 0
	})
}

func (h *Hold) change(next func(cost int64) int64) error {
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	return h.set(next(h.cost))
}

// set needs the budget's lock.
func (h *Hold) set(cost int64) (err error) {
	b := h.budget
	b.held -= h.cost
	if cost > h.cost {
		if err = b.check(cost); err != nil {
			cost = 0
		}
	}
	if cost < h.cost {
		b.wake()
	}
	h.cost = cost
	b.held += cost
	return err
}

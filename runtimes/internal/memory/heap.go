package memory

import (
	"maps"
	"math/bits"
	"slices"
	"sync"
	"time"
	"unsafe"
)

// Allowance is how much working memory a heap has without borrowing, so that
// small runs go on when caches have taken the whole budget. Its owner reserves it.
const Allowance = 512 << 10

// System is memory outside Go's heap.
type System interface {
	// Allocate returns nil if there is none.
	Allocate(bytes int64) unsafe.Pointer
	Free(unsafe.Pointer)
	// Trim hands what has been freed back to the operating system.
	Trim()
}

// Heap is one model's native memory. It borrows what runs use from a budget, and
// keeps freed blocks for the next run until they lie idle or another model needs
// them. It is safe for concurrent use.
type Heap struct {
	budget       *Budget
	limit        int64
	system       System
	stopWatching func()

	mu       sync.Mutex
	charging bool
	// weights and working count blocks from before and after StartCharging.
	weights, working int64
	used             map[unsafe.Pointer]block
	// kept has the freed blocks of each size, oldest first.
	kept map[int64][]block
	// sweeper is nil unless a sweep is due, and sweeps counts those so far.
	sweeper *time.Timer
	sweeps  int
}

type block struct {
	address  unsafe.Pointer
	size     int64
	isWeight bool
	// freedAt is the count of sweeps when it was last freed.
	freedAt int
	// run is nil while the block is kept.
	run *Run
}

// blockOverhead is what the system's padding and a heap's own lists add to a
// block. It is most of the cost of a Loop that keeps a number from each turn.
const blockOverhead = 512

func (b block) cost() int64 { return b.size + blockOverhead }

// NewHeap makes a heap that never holds more than limit bytes.
func NewHeap(budget *Budget, limit int64, system System) *Heap {
	h := &Heap{budget: budget, limit: limit, system: system, used: map[unsafe.Pointer]block{}, kept: map[int64][]block{}}
	h.stopWatching = budget.OnShortage(h.dropKept)
	return h
}

// StartCharging ends the load, whose blocks are weights that the owner has reserved.
func (h *Heap) StartCharging() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.charging = true
}

// Allocate returns nil if the block does not fit the limit, or the budget after
// a short wait. run is nil for a block that belongs to none.
func (h *Heap) Allocate(run *Run, bytes int64) (address unsafe.Pointer) {
	if run == nil {
		run = h.Begin()
	}
	h.obtain(run, bytes, func() bool {
		address = h.take(run, bytes)
		return address != nil
	})
	return address
}

// obtain calls try, under the mutex, until it succeeds or waiting is of no use.
func (h *Heap) obtain(run *Run, bytes int64, try func() bool) (obtained bool) {
	settled := func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		if obtained = bytes > 0 && bytes <= min(h.limit, 1<<60) && try(); obtained {
			return true
		}
		room := min(h.limit-h.weights, h.budget.Ceiling()+Allowance)
		// Small runs beside this one do not make it any less hopeless.
		if bytes <= 0 || bytes > 1<<60 || run.held+sizeClass(bytes)+blockOverhead > room-min(room/16, Allowance) {
			run.shortage = TooLarge
			return true
		}
		// Where the model's own runs fill the room, the largest gives way.
		if h.working+sizeClass(bytes)+blockOverhead > room && 2*run.held >= h.working {
			run.shortage = Crowded
			return true
		}
		return false
	}
	if !settled() && !h.budget.await(settled) {
		h.mu.Lock()
		defer h.mu.Unlock()
		run.shortage = Crowded
	}
	return obtained
}

func (h *Heap) take(run *Run, bytes int64) unsafe.Pointer {
	b := block{size: bytes, isWeight: !h.charging}
	if h.charging {
		b = h.reuse(sizeClass(bytes))
	}
	if b.address == nil {
		if !h.makeRoom(b.cost()) {
			return nil
		}
		if b.address = h.system.Allocate(b.size); b.address == nil {
			h.shrink(b.cost(), b.isWeight)
			return nil
		}
	}
	b.run = run
	run.held += b.cost()
	h.used[b.address] = b
	return b.address
}

func (h *Heap) makeRoom(bytes int64) bool {
	if h.grow(bytes) {
		return true
	}
	h.drop(h.sweeps + 1)
	return h.grow(bytes)
}

// sizeClass rounds up by at most an eighth, so that runs of like shapes share blocks.
func sizeClass(bytes int64) int64 {
	step := max(64, int64(1)<<bits.Len64(uint64(bytes))>>4)
	return (bytes + step - 1) / step * step
}

// reuse takes a kept block of up to twice the size. If there is none, the block has no address.
func (h *Heap) reuse(size int64) block {
	for class := size; class <= 2*size; class = sizeClass(class + 1) {
		if blocks := h.kept[class]; len(blocks) > 0 {
			h.kept[class] = blocks[:len(blocks)-1]
			return blocks[len(blocks)-1]
		}
	}
	return block{size: size}
}

func borrowedFor(working int64) int64 { return max(0, working-Allowance) }

func (h *Heap) grow(bytes int64) bool {
	switch {
	case bytes > h.limit-h.weights-h.working:
		return false
	case !h.charging:
		h.weights += bytes
	case h.budget.Borrow(borrowedFor(h.working+bytes) - borrowedFor(h.working)):
		h.working += bytes
	default:
		return false
	}
	return true
}

func (h *Heap) shrink(bytes int64, isWeight bool) {
	if isWeight {
		h.weights -= bytes
		return
	}
	h.budget.Return(borrowedFor(h.working) - borrowedFor(h.working-bytes))
	h.working -= bytes
}

// Free takes back a block that Allocate gave, or that came straight from the system.
func (h *Heap) Free(address unsafe.Pointer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	b, counted := h.used[address]
	delete(h.used, address)
	if !counted {
		h.system.Free(address)
		return
	}
	if b.isWeight {
		h.system.Free(address)
		h.shrink(b.cost(), b.isWeight)
		return
	}
	b.run.held -= b.cost()
	b.run, b.freedAt = nil, h.sweeps
	h.kept[b.size] = append(h.kept[b.size], b)
	if h.sweeper == nil && h.working > Allowance {
		h.sweeper = time.AfterFunc(IdleRelease, h.sweep)
	}
}

// sweep frees the blocks that no run has used since the sweep before.
func (h *Heap) sweep() {
	h.mu.Lock()
	dropped := h.drop(h.sweeps)
	h.sweeps++
	if h.sweeper = nil; h.working > Allowance {
		h.sweeper = time.AfterFunc(IdleRelease, h.sweep)
	}
	h.mu.Unlock()
	h.trimAfter(dropped)
}

func (h *Heap) dropKept() {
	h.mu.Lock()
	dropped := h.drop(h.sweeps + 1)
	h.mu.Unlock()
	h.trimAfter(dropped)
}

func (h *Heap) trimAfter(dropped int64) {
	if dropped > Allowance {
		h.system.Trim()
	}
}

// drop frees the blocks that were kept before that many sweeps.
func (h *Heap) drop(sweeps int) (bytes int64) {
	count := 0
	for size, blocks := range h.kept {
		h.kept[size] = slices.DeleteFunc(blocks, func(b block) bool {
			if b.freedAt >= sweeps {
				return false
			}
			h.system.Free(b.address)
			h.shrink(b.cost(), b.isWeight)
			bytes += b.cost()
			count++
			return true
		})
		if len(h.kept[size]) == 0 {
			delete(h.kept, size)
		}
	}
	// A map never shrinks.
	if count > len(h.used) {
		h.used = maps.Collect(maps.All(h.used))
	}
	return bytes
}

// Close must follow the last Free.
func (h *Heap) Close() {
	h.stopWatching()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drop(h.sweeps + 1)
	if h.sweeper != nil {
		h.sweeper.Stop()
	}
}

package memory

import (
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
}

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

// Allocate returns nil if the block does not fit the limit, or the budget after a short wait.
func (h *Heap) Allocate(bytes int64) unsafe.Pointer {
	if bytes <= 0 || bytes > min(h.limit, 1<<60) {
		return nil
	}
	address, worthWaiting := h.tryAllocate(bytes)
	if worthWaiting {
		h.budget.await(func() bool {
			address, worthWaiting = h.tryAllocate(bytes)
			return !worthWaiting
		})
	}
	return address
}

func (h *Heap) tryAllocate(bytes int64) (_ unsafe.Pointer, worthWaiting bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	b := block{size: bytes, isWeight: !h.charging}
	if h.charging {
		b.size = sizeClass(bytes)
		if address := h.reuse(b.size); address != nil {
			return address, false
		}
	}
	if !h.grow(b) {
		h.drop(h.sweeps + 1)
		if !h.grow(b) {
			return nil, h.fitsLimit(b) && h.working+b.size-Allowance <= h.budget.Ceiling()
		}
	}
	if b.address = h.system.Allocate(b.size); b.address == nil {
		h.shrink(b)
		return nil, false
	}
	h.used[b.address] = b
	return b.address, false
}

// sizeClass rounds up by at most an eighth, so that runs of like shapes share blocks.
func sizeClass(bytes int64) int64 {
	step := max(64, int64(1)<<bits.Len64(uint64(bytes))>>4)
	return (bytes + step - 1) / step * step
}

// reuse takes a kept block of up to twice the size.
func (h *Heap) reuse(size int64) unsafe.Pointer {
	for class := size; class <= 2*size; class = sizeClass(class + 1) {
		if blocks := h.kept[class]; len(blocks) > 0 {
			b := blocks[len(blocks)-1]
			h.kept[class], h.used[b.address] = blocks[:len(blocks)-1], b
			return b.address
		}
	}
	return nil
}

func (h *Heap) fitsLimit(b block) bool { return b.size <= h.limit-h.weights-h.working }

func borrowedFor(working int64) int64 { return max(0, working-Allowance) }

func (h *Heap) grow(b block) bool {
	switch {
	case !h.fitsLimit(b):
		return false
	case b.isWeight:
		h.weights += b.size
	case h.budget.Borrow(borrowedFor(h.working+b.size) - borrowedFor(h.working)):
		h.working += b.size
	default:
		return false
	}
	return true
}

func (h *Heap) shrink(b block) {
	if b.isWeight {
		h.weights -= b.size
		return
	}
	h.budget.Return(borrowedFor(h.working) - borrowedFor(h.working-b.size))
	h.working -= b.size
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
		h.shrink(b)
		return
	}
	b.freedAt = h.sweeps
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
	for size, blocks := range h.kept {
		h.kept[size] = slices.DeleteFunc(blocks, func(b block) bool {
			if b.freedAt >= sweeps {
				return false
			}
			h.system.Free(b.address)
			h.shrink(b)
			bytes += size
			return true
		})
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

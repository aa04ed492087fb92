package runtimes

import (
	"log/slog"
	"sync"

	"github.com/dustin/go-humanize"

	v2 "github.com/ortserve/ortserve/v2"
)

// Host is what every runtime in a process shares.
type Host struct {
	// CacheDir holds converted graphs and the native library (--cache-dir).
	CacheDir string
	// MaxCacheBytes caps the converted graphs on disk (--max-cache-bytes).
	MaxCacheBytes int64
	// Library is ONNX Runtime's shared library, or empty to find or fetch one
	// (--ort-lib).
	Library string
	// Threads is the size of a model's thread pool (--threads).
	Threads int
	// MaxQueue caps what waits for one model (--max-queue).
	MaxQueue int
	// Memory is charged for weights and KV caches (--max-memory).
	Memory *Budget
	Logger *slog.Logger
}

// Budget is an amount of memory that models draw on.
type Budget struct {
	mu          sync.Mutex
	total, used int64
}

// NewBudget makes a budget of so many bytes.
func NewBudget(bytes int64) *Budget { return &Budget{total: bytes} }

// Reserve takes bytes from the budget, or fails if they are not free.
func (b *Budget) Reserve(bytes int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if free := b.total - b.used; bytes > free {
		return v2.Errorf(v2.Overloaded, "needs %s of memory, but only %s of %s is free (--max-memory)",
			humanize.IBytes(uint64(bytes)), humanize.IBytes(uint64(free)), humanize.IBytes(uint64(b.total)))
	}
	b.used += bytes
	return nil
}

// Release gives reserved bytes back.
func (b *Budget) Release(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= bytes
}

// Free is how many bytes are not reserved.
func (b *Budget) Free() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total - b.used
}

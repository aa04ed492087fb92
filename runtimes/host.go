package runtimes

import (
	"cmp"
	"fmt"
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
	// MaxDeviceMemory is the same for each GPU, in bytes, or 0 for most of what
	// is free there (--max-device-memory).
	MaxDeviceMemory int64
	Logger          *slog.Logger
}

// Budget is an amount of memory that models draw on.
type Budget struct {
	mu          sync.Mutex
	total, used int64
	flag        string
}

// NewBudget makes a budget of so many bytes.
func NewBudget(bytes int64) *Budget { return &Budget{total: bytes, flag: "--max-memory"} }

// DeviceBudget makes the budget of a GPU that has so many bytes free.
func (h Host) DeviceBudget(free int64) (*Budget, error) {
	if h.MaxDeviceMemory > free {
		return nil, fmt.Errorf("--max-device-memory is %s, but the GPU has only %s free",
			humanize.IBytes(uint64(h.MaxDeviceMemory)), humanize.IBytes(uint64(free)))
	}
	// By default the rest is for activations and the libraries' own workspaces.
	return &Budget{total: cmp.Or(h.MaxDeviceMemory, free/100*85), flag: "--max-device-memory"}, nil
}

// Flag is the one that sets the budget, for errors to name.
func (b *Budget) Flag() string { return b.flag }

// Reserve takes bytes from the budget, or fails if they are not free.
func (b *Budget) Reserve(bytes int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if free := b.total - b.used; bytes > free {
		return v2.Errorf(v2.Overloaded, "needs %s of memory, but only %s of %s is free (%s)",
			humanize.IBytes(uint64(bytes)), humanize.IBytes(uint64(free)), humanize.IBytes(uint64(b.total)), b.flag)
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

package runtimes

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"

	"github.com/tklauser/go-sysconf"

	"github.com/ortserve/ortserve/runtimes/internal/memory"
)

// Host is what every runtime in a process shares. A zero field takes its default.
type Host struct {
	// CacheDir holds converted graphs and the native library (--cache-dir).
	CacheDir string
	// MaxCacheBytes caps the converted graphs on disk, unless it is 0 (--max-cache-bytes).
	// If it is negative, they get half of the disk's room, up to 100 GiB.
	MaxCacheBytes int64
	// Library is ONNX Runtime's shared library, or empty to find or fetch one
	// (--ort-lib).
	Library string
	// Threads is the size of a model's thread pool (--threads).
	Threads int
	// MaxQueue caps what waits for one model (--max-queue).
	MaxQueue int
	// Memory is charged for weights, KV caches and the runs of plain ONNX
	// models (--max-memory).
	Memory *Budget
	// MaxDeviceMemory is the budget of each GPU, in bytes, or 0 for most of what
	// is free there (--max-device-memory).
	MaxDeviceMemory int64
	// ProfileDir, if set, gets each session's operator profile (--profile-dir).
	ProfileDir string
	Logger     *slog.Logger
}

// WithDefaults fills the zero fields. Threads and Memory follow the machine, or
// the process's cgroup where that has less. All hosts share the default Memory.
func (h Host) WithDefaults() Host {
	h.CacheDir = cmp.Or(h.CacheDir, defaultCacheDir())
	h.Threads = cmp.Or(h.Threads, defaultThreads())
	h.MaxQueue = cmp.Or(h.MaxQueue, 256)
	h.Memory = cmp.Or(h.Memory, defaultBudget())
	h.Logger = cmp.Or(h.Logger, slog.Default())
	return h
}

var (
	// NumCPU counts the affinity mask, which a cpuset narrows.
	defaultThreads = sync.OnceValue(func() int { return cpuLimit(os.DirFS("/"), runtime.NumCPU()) })
	// The rest is for activations, requests and the process itself.
	defaultBudget = sync.OnceValue(func() *Budget { return NewBudget(MemoryLimit() / 100 * memory.HostPercent) })
)

// defaultCacheDir has a fallback for containers whose user has no home.
func defaultCacheDir() string {
	if dir, err := os.UserCacheDir(); err == nil {
		return filepath.Join(dir, "ortserve")
	}
	return filepath.Join(os.TempDir(), "ortserve-"+strconv.Itoa(os.Getuid()))
}

// MemoryLimit is the bytes that the process may use: the machine's, or its
// cgroup's where that has less.
func MemoryLimit() int64 {
	machine := int64(math.MaxInt64)
	if pages, err := sysconf.Sysconf(sysconf.SC_PHYS_PAGES); err == nil && pages > 0 {
		machine = pages * int64(os.Getpagesize())
	}
	return memoryLimit(os.DirFS("/"), machine)
}

// Budget is an amount of memory that models draw on.
type Budget memory.Budget

// NewBudget makes a budget of so many bytes.
func NewBudget(bytes int64) *Budget { return (*Budget)(memory.New(bytes)) }

// Reserve takes bytes from the budget, or fails as overloaded. If other models'
// caches are in the way, it first waits a few seconds for them to shrink.
func (b *Budget) Reserve(ctx context.Context, bytes int64) error {
	return (*memory.Budget)(b).Reserve(ctx, bytes)
}

// Release gives reserved bytes back.
func (b *Budget) Release(bytes int64) { (*memory.Budget)(b).Release(bytes) }

// Free is how many bytes no model holds.
func (b *Budget) Free() int64 { return (*memory.Budget)(b).Free() }

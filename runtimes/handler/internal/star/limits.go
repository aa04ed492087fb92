package star

import (
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/dustin/go-humanize"
	"go.starlark.net/starlark"

	v2 "github.com/ortserve/ortserve/v2"
)

// Limits bound one call.
type Limits struct {
	MaxSteps uint64
	Timeout  time.Duration
	// MaxMemory bounds how much the worker's heap may grow while the call runs.
	MaxMemory     int64
	MaxValueBytes int
}

const (
	// checkSteps is about what it takes to double a string.
	checkSteps = 8
	// Measuring the heap costs as much as a hundred steps, and no large
	// allocation is quicker than this.
	heapInterval = time.Millisecond
	maxCallDepth = 1000
)

// meter holds one call to its limits, between steps: the interpreter cannot
// interrupt an operator or a built-in function.
type meter struct {
	limits      Limits
	began       time.Time
	heapChecked time.Duration
	heapAtStart int64
	exceeded    error
}

func startMeter(thread *starlark.Thread, limits Limits) *meter {
	m := &meter{limits: limits, began: time.Now()}
	thread.SetMaxExecutionSteps(checkSteps)
	thread.OnMaxSteps = func(thread *starlark.Thread) {
		if m.exceeded = m.check(thread); m.exceeded != nil {
			thread.Cancel(m.exceeded.Error())
		}
		thread.SetMaxExecutionSteps(thread.ExecutionSteps() + checkSteps)
	}
	m.heapAtStart = heapBytes()
	return m
}

func (m *meter) check(thread *starlark.Thread) error {
	switch elapsed := time.Since(m.began); {
	case thread.ExecutionSteps() > m.limits.MaxSteps:
		return v2.Errorf(v2.Internal, "the hook took more than %d steps (--max-starlark-steps)", m.limits.MaxSteps)
	case thread.CallStackDepth() > maxCallDepth:
		return v2.Errorf(v2.Internal, "the hook's calls nest more than %d deep", maxCallDepth)
	case elapsed > m.limits.Timeout:
		return v2.Errorf(v2.TimedOut, "the hook ran for more than %s (--hook-timeout)", m.limits.Timeout)
	case elapsed-m.heapChecked > heapInterval:
		m.heapChecked = elapsed
		if m.outgrown() {
			return v2.Errorf(v2.Internal, "the hook took more than %s of memory (--max-starlark-memory)", humanize.IBytes(uint64(m.limits.MaxMemory)))
		}
	}
	return nil
}

func (m *meter) outgrown() bool {
	if heapBytes()-m.heapAtStart <= m.limits.MaxMemory {
		return false
	}
	runtime.GC() // Garbage does not count.
	return heapBytes()-m.heapAtStart > m.limits.MaxMemory
}

func heapBytes() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

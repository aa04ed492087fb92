package engine

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/ortserve/ortserve/runtimes"
)

// Adapter is one load of a change to the model, which each row may have or not.
type Adapter struct {
	Name string
	// Weights mean something only to the [Model].
	Weights any

	sequences atomic.Uint64
}

// Sequences counts those that were submitted with it.
func (a *Adapter) Sequences() uint64 { return a.sequences.Load() }

// countJob needs e.mu.
func (e *Engine) countJob(job *Job, a *Adapter) {
	a.sequences.Add(uint64(len(job.sequences)))
	e.adapterJobs[a.Name]++
	context.AfterFunc(job.ctx, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.adapterJobs[a.Name]--; e.adapterJobs[a.Name] == 0 {
			delete(e.adapterJobs, a.Name)
		}
	})
}

// adapterUse needs e.mu.
func (e *Engine) adapterUse() runtimes.AdapterUse {
	running := slices.Sorted(slices.Values(e.counts.Adapters.Running))
	waiting := slices.DeleteFunc(slices.Sorted(maps.Keys(e.adapterJobs)), func(name string) bool { return slices.Contains(running, name) })
	return runtimes.AdapterUse{Running: running, Waiting: waiting}
}

// Package lifecycle keeps the models that a server's sources hold in service. It
// loads, swaps and unloads them under traffic, and leases them to calls.
package lifecycle

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ortserve/ortserve/models/internal/catalog"
	v2 "github.com/ortserve/ortserve/v2"
)

// Registry holds the models in its sources. It is safe for concurrent use.
type Registry struct {
	sources []string
	// onDemand leaves every model unloaded until it is asked for.
	onDemand bool
	plan     Planner
	log      *slog.Logger
	catalog  *catalog.Catalog
	// loadSlots holds one token for each load in progress.
	loadSlots chan struct{}

	// models maps a name to its *model. Calls read it without a lock.
	models sync.Map
	// discovered is set once an unknown name can no longer be a start-up model.
	discovered atomic.Bool
	started    chan struct{}
	closing    chan struct{}
	// workers counts the goroutines that load, drain and close models.
	workers sync.WaitGroup

	// mu guards what follows, writes to models, and each model's life cycle.
	// It is never held during a call to a runtime or to the disk.
	mu     sync.Mutex
	closed bool
	scan   *catalog.Scan
	// failedSources are the sources that gave no model at start-up, by index.
	failedSources map[int]error
	startupErr    error
	// retired are the instances that still finish their calls or are closing.
	retired map[*Instance]struct{}
	// frees counts the instances that have closed.
	frees    uint64
	closeErr error
}

// New makes an empty registry, which [Registry.Run] fills unless it is onDemand.
func New(sources []string, found *catalog.Catalog, onDemand bool, plan Planner, log *slog.Logger) *Registry {
	return &Registry{
		sources: sources, catalog: found, onDemand: onDemand, plan: plan, log: log,
		loadSlots:     make(chan struct{}, min(runtime.GOMAXPROCS(0), 4)),
		started:       make(chan struct{}),
		closing:       make(chan struct{}),
		scan:          &catalog.Scan{},
		failedSources: map[int]error{},
		retired:       map[*Instance]struct{}{},
	}
}

// Run loads the start-up models and then polls, unless pollInterval is zero, until
// ctx ends or the registry closes.
func (r *Registry) Run(ctx context.Context, pollInterval time.Duration) {
	r.start(ctx)
	if pollInterval <= 0 {
		r.retryStartup(ctx)
		select {
		case <-ctx.Done():
		case <-r.closing:
		}
		return
	}
	var watch watcher
	for r.pause(ctx, pollInterval) {
		r.poll(ctx, &watch)
	}
}

// pause reports whether the time passed with the repository still running.
func (r *Registry) pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
	case <-r.closing:
	}
	return false
}

// Started is closed once every start-up load has ended, well or badly.
func (r *Registry) Started() <-chan struct{} { return r.started }

// StartupError joins the failures of start-up. It is nil before Started closes.
func (r *Registry) StartupError() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.startupErr
}

// Instances yields what is serving, by name and then from the newest version.
func (r *Registry) Instances(yield func(*Instance) bool) {
	for _, m := range r.sortedModels() {
		for _, in := range m.instances() {
			if !yield(in) {
				return
			}
		}
	}
}

// Names lists the models that serve, are loading or have failed to.
func (r *Registry) Names() (names []string) {
	for _, m := range r.sortedModels() {
		names = append(names, m.name)
	}
	return names
}

func (r *Registry) sortedModels() []*model {
	var models []*model
	for _, m := range r.models.Range {
		models = append(models, m.(*model))
	}
	slices.SortFunc(models, func(a, b *model) int { return strings.Compare(a.name, b.name) })
	return models
}

// IsSwapping reports whether some memory is held for a copy that is to go.
func (r *Registry) IsSwapping() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.sortedModels() {
		if m.running != nil && len(m.instances()) > 0 {
			return true
		}
	}
	return len(r.retired) > 0
}

// Close cancels loads, and closes each model after its last lease.
func (r *Registry) Close(ctx context.Context) error {
	r.mu.Lock()
	if !r.closed {
		r.closed = true
		close(r.closing)
		for _, m := range r.sortedModels() {
			m.cancelLoads(errClosed)
			r.publish(m, nil)
		}
	}
	r.mu.Unlock()

	done := make(chan struct{})
	go func() {
		r.workers.Wait()
		close(done)
	}()
	if err := waitForAll(ctx, done); err != nil {
		return fmt.Errorf("calls or loads were still running: %w", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closeErr
}

var errClosed = v2.Errorf(v2.NotReady, "the server is shutting down")

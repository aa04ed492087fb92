package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ortserve/ortserve/models/internal/catalog"
)

// model is a name and all its versions. Registry.mu guards all but serving.
type model struct {
	name string
	// serving is newest first, and replaced whole.
	serving atomic.Pointer[[]*Instance]

	// running is the load in progress. One more may wait behind it, since the
	// files may have changed after it read them.
	running, queued *load
	// opening is the version that a load came to last.
	opening *opening
	// failures are the last load's, by version.
	failures map[string]*failure
	// failedLoads counts all that have been.
	failedLoads uint64
	// required is set while a start-up model has yet to load.
	required bool
	// unloaded keeps the poll from bringing back what a caller removed.
	unloaded bool
	// withheld are the versions that a caller removed. Only a caller's load brings them back.
	withheld map[string]bool
	// givenUp says of a withheld version that it was an update, which had yet to displace an older one.
	givenUp map[string]bool
	// onlyStep is set while nobody but an ensemble has asked for the model.
	onlyStep bool
}

// load brings one model in line with its entries, for all who wait on it.
type load struct {
	name    string
	entries []*catalog.Entry
	// reloadsSteps has an ensemble's steps brought in line too.
	reloadsSteps bool
	cancel       context.CancelCauseFunc
	// abandoned is why the load was cancelled. It publishes nothing from then on.
	abandoned error
	done      chan struct{}
	err       error
}

// failure is why a version did not load, and from what.
type failure struct {
	err    error
	stamp  *stamp
	source int
	// steps are an ensemble's stepStamps at the time.
	steps []stepStamp
	// frees is Registry.frees at the time.
	frees uint64
	// retryAt is zero unless the cause may pass by itself. It came pause after the failure.
	retryAt time.Time
	pause   time.Duration
}

func (l *load) wait(ctx context.Context) error {
	if err := waitForAll(ctx, l.done); err != nil {
		return err
	}
	return l.err
}

func (m *model) instances() []*Instance {
	if m == nil {
		return nil
	}
	if serving := m.serving.Load(); serving != nil {
		return *serving
	}
	return nil
}

// serves takes the empty version for the newest.
func (m *model) serves(version string) *Instance {
	if serving := m.instances(); version == "" && len(serving) > 0 {
		return serving[0]
	}
	in := m.exactly(version)
	// Statistics call an unversioned model's version 1, as Triton's clients need.
	if in == nil && version == "1" {
		return m.exactly("")
	}
	return in
}

// exactly takes the empty version for the instance that has none.
func (m *model) exactly(version string) *Instance {
	for _, in := range m.instances() {
		if in.Version == version {
			return in
		}
	}
	return nil
}

// versions are oldest first.
func (m *model) versions() []string {
	var versions []string
	for _, in := range slices.Backward(m.instances()) {
		if in.Version != "" {
			versions = append(versions, in.Version)
		}
	}
	return versions
}

// pending lists the versions that the loads under way are to serve.
func (m *model) pending() []string {
	var versions []string
	for _, l := range []*load{m.running, m.queued} {
		if l != nil && l.abandoned == nil {
			for _, entry := range m.wanted(l.entries) {
				versions = append(versions, entry.Version)
			}
		}
	}
	return versions
}

func (m *model) isLoading(version string) bool {
	pending := m.pending()
	return version == "" && len(pending) > 0 || slices.Contains(pending, version)
}

func (m *model) failureOf(version string) *failure {
	if version == "" && len(m.failures) > 0 {
		version = slices.MaxFunc(slices.Collect(maps.Keys(m.failures)), catalog.CompareVersions)
	}
	return m.failures[version]
}

func (m *model) cancelLoads(cause error) {
	if l := m.running; l != nil && l.abandoned == nil {
		l.abandoned = cause
		l.cancel(cause)
	}
	if l := m.queued; l != nil {
		m.queued, l.err = nil, cause
		close(l.done)
	}
}

// requestLoad starts a load, or joins one that has not begun. It needs r.mu.
func (r *Registry) requestLoad(name string, scan *catalog.Scan) *load {
	// A caller who was slow to get here must not undo what a later scan found.
	if r.scan.Models[name] != nil {
		scan = r.scan
	}
	l := &load{name: name, entries: scan.Models[name], done: make(chan struct{})}
	if r.closed {
		l.err = errClosed
		close(l.done)
		return l
	}
	m := r.find(name)
	if m == nil {
		m = &model{name: name}
		r.models.Store(name, m)
	}
	m.unloaded = false
	switch {
	case m.running == nil:
		r.begin(m, l)
		return l
	case m.queued == nil:
		m.queued = l
	default:
		m.queued.entries = l.entries
	}
	return m.queued
}

// begin runs a load apart from its callers, who may give up. It needs r.mu.
func (r *Registry) begin(m *model, l *load) {
	ctx, cancel := context.WithCancelCause(context.Background())
	m.running, l.cancel = l, cancel
	r.workers.Go(func() {
		defer cancel(nil)
		err := r.reconcile(ctx, m, l)

		r.mu.Lock()
		defer r.mu.Unlock()
		if l.err = err; l.abandoned != nil {
			l.err = l.abandoned
		} else if len(m.failures) == 0 {
			m.required = false
		}
		close(l.done)
		next := m.queued
		if m.running, m.queued = nil, nil; next != nil {
			r.begin(m, next)
		}
	})
}

// publish makes serving what new calls reach, and returns the instances that
// this retires. It needs r.mu.
func (r *Registry) publish(m *model, serving []*Instance) (retired []*Instance) {
	slices.SortFunc(serving, func(a, b *Instance) int { return catalog.CompareVersions(b.Version, a.Version) })
	before := m.instances()
	m.serving.Store(&serving)
	for _, in := range before {
		if !slices.Contains(serving, in) {
			r.retire(in)
			retired = append(retired, in)
		}
	}
	return retired
}

// retire closes an instance after its last call. It needs r.mu.
func (r *Registry) retire(in *Instance) {
	r.retired[in] = struct{}{}
	in.Release()
	r.workers.Go(func() {
		<-in.drained
		err := r.closeModel(in)

		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.retired, in)
		r.frees++
		if r.closed {
			r.closeErr = errors.Join(r.closeErr, err)
		}
		close(in.closed)
	})
}

func (r *Registry) closeModel(in *Instance) error {
	countErr := r.Guard(in.Name, func() error {
		in.stats.detach(in)
		return nil
	})
	if err := errors.Join(countErr, r.Guard(in.Name, in.Model.Close)); err != nil {
		r.log.Error("model did not close cleanly", "model", in.Name, "version", in.Version, "error", err)
		return fmt.Errorf("closing %s: %w", Describe(in.Name, in.Version), err)
	}
	return nil
}

// unload stops serving a model and cancels its loads. It returns what closes
// once the model's memory is free. It needs r.mu.
func (r *Registry) unload(m *model) (freed []chan struct{}) {
	m.cancelLoads(unloadedMeanwhile(m.name, ""))
	m.failures, m.required = nil, false
	r.publish(m, nil)
	if m.running != nil {
		freed = append(freed, m.running.done)
	}
	for in := range r.retired {
		if in.Name == m.name {
			freed = append(freed, in.closed)
		}
	}
	return freed
}

func waitForAll(ctx context.Context, events ...chan struct{}) error {
	for _, event := range events {
		select {
		case <-event:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

package lifecycle

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/ortserve/ortserve/models/internal/catalog"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	// retryInterval is how often a start-up that failed looks at its files again.
	retryInterval = time.Second
	// A failure that may pass by itself is tried again after firstRetry, and
	// after twice as long each time, up to slowestRetry.
	firstRetry   = 2 * time.Second
	slowestRetry = 5 * time.Minute
)

// scheduleRetry covers a Hub that is out of reach, a disk that is full, and
// memory that busy models or other loads hold for now.
// last is the version's failure before this one, or nil.
func (f *failure) scheduleRetry(last *failure) {
	kind := v2.KindOf(f.err)
	unreachable := kind == v2.NotReady && !errors.Is(f.err, errChanged)
	if !unreachable && kind != v2.Overloaded && !errors.Is(f.err, syscall.ENOSPC) && !errors.Is(f.err, syscall.EDQUOT) {
		return
	}
	if f.pause = firstRetry; last != nil {
		f.pause = min(max(firstRetry, 2*last.pause), slowestRetry)
	}
	f.retryAt = time.Now().Add(f.pause)
}

func (f *failure) isDue() bool { return !f.retryAt.IsZero() && time.Now().After(f.retryAt) }

// retryStartup does the poll's work for what failed at start-up and for nothing
// else, since a copy that pauses looks just like a broken model.
func (r *Registry) retryStartup(ctx context.Context) {
	var changed map[string][]*stamp
	for !r.onDemand && !r.isStartupComplete() && r.pause(ctx, retryInterval) {
		scan := r.rescan()
		changed = r.loadSettled(ctx, scan, r.stillRequired(scan), changed)
	}
}

// stillRequired names the models that readiness waits for. They include those
// that are new in a source that has yet to load whole.
func (r *Registry) stillRequired(scan *catalog.Scan) (names []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for source := range r.sources {
		var failed []*model
		for _, m := range r.sortedModels() {
			if m.required && m.failedIn(source) {
				failed = append(failed, m)
			}
		}
		if len(failed) == 0 && r.failedSources[source] == nil || !r.requireNew(entriesOf(scan, source)) {
			continue
		}
		delete(r.failedSources, source)
		// A settings file that arrives last gives its model another name.
		for _, m := range failed {
			m.required = scan.Models[m.name] != nil
		}
	}
	for _, m := range r.sortedModels() {
		if m.required && scan.Models[m.name] != nil {
			names = append(names, m.name)
		}
	}
	return names
}

// requireNew reports whether any entry was of an unknown model. It needs r.mu.
func (r *Registry) requireNew(entries []*catalog.Entry) (found bool) {
	for _, entry := range entries {
		if _, known := r.models.LoadOrStore(entry.Name, &model{name: entry.Name, required: true}); !known {
			found = true
		}
	}
	return found
}

func (m *model) failedIn(source int) bool {
	for _, failed := range m.failures {
		if failed.source == source {
			return true
		}
	}
	return false
}

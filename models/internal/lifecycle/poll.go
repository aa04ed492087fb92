package lifecycle

import (
	"context"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/models/internal/catalog"
	v2 "github.com/ortserve/ortserve/v2"
)

// watcher is what the last poll saw and did not act on. A change is acted on
// when two polls in a row see the same thing, which lets a copy finish.
type watcher struct {
	changed  map[string][]*stamp
	missing  map[string]bool
	problems map[int]catalog.Problem
}

func (r *Registry) poll(ctx context.Context, last *watcher) {
	scan := r.rescan()
	next := watcher{missing: map[string]bool{}, problems: scan.Problems}
	for source, problem := range scan.Problems {
		if _, known := last.problems[source]; !known {
			r.log.Warn("cannot read a source; its models stay as they are", "error", problem.Err)
		}
	}
	next.changed = r.loadSettled(ctx, scan, slices.Collect(maps.Keys(scan.Models)), last.changed)
	for _, m := range r.sortedModels() {
		r.mu.Lock()
		removed := r.isRemoved(m, scan)
		if removed && last.missing[m.name] {
			r.unload(m)
		}
		r.mu.Unlock()
		if removed && last.missing[m.name] {
			r.log.Info("model unloaded, as it has left the repository", "model", m.name)
			r.warnOfEnsembles(m.name)
		} else if removed {
			next.missing[m.name] = true
		}
	}
	*last = next
}

// loadSettled loads the outdated models whose files are as they were last
// seen, and returns what it saw of the other outdated ones.
func (r *Registry) loadSettled(ctx context.Context, scan *catalog.Scan, names []string, last map[string][]*stamp) map[string][]*stamp {
	changed, settled := map[string][]*stamp{}, map[string][]*stamp{}
	for _, name := range names {
		switch entries := scan.Models[name]; {
		case !r.isOutdated(ctx, name, entries):
		case !allMatch(ctx, last[name], entries):
			changed[name] = stampsOf(ctx, entries)
		default:
			settled[name] = last[name]
		}
	}
	// They are requested together, so that an ensemble finds its steps' loads to wait for.
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, stamps := range settled {
		switch {
		case pathTo(name, r.plannedSteps, func(step string) bool { return changed[step] != nil }) != nil:
			changed[name] = stamps
		// A caller may have unloaded the model while its files were read.
		case r.isPolled(r.find(name)):
			r.requestLoad(name, scan)
		}
	}
	return changed
}

// isPolled needs r.mu.
func (r *Registry) isPolled(m *model) bool {
	if m == nil {
		return !r.onDemand
	}
	return !m.unloaded && m.running == nil
}

// isOutdated reports whether a load would do anything that has not been tried.
func (r *Registry) isOutdated(ctx context.Context, name string, entries []*catalog.Entry) bool {
	r.mu.Lock()
	m := r.find(name)
	polled, frees := r.isPolled(m), r.frees
	var failures map[string]*failure
	if m != nil {
		failures = maps.Clone(m.failures)
	}
	hasDisplaced := len(m.displaced(entries)) > 0
	entries = m.wanted(entries)
	r.mu.Unlock()
	if !polled || len(entries) == 0 {
		return false
	}
	stillFailing := 0
	for _, entry := range entries {
		if failed := failures[entry.Version]; failed != nil {
			mayFitNow := v2.KindOf(failed.err) == v2.Overloaded && failed.frees != frees
			if mayFitNow || failed.isDue() || !failed.stamp.matches(ctx, entry) || !slices.Equal(failed.steps, r.stepStamps(entry)) || r.hasNewBase(failed.stamp) {
				return true
			}
			stillFailing++
		} else if in := m.exactly(entry.Version); in == nil || !in.stamp.matches(ctx, entry) {
			return true
		}
	}
	// What is left is versions that are no longer wanted.
	return len(failures) > stillFailing || stillFailing == 0 && hasDisplaced
}

// isRemoved does not take a source that cannot be read for an empty one. It
// needs r.mu.
func (r *Registry) isRemoved(m *model, scan *catalog.Scan) bool {
	if scan != r.scan || scan.Models[m.name] != nil || m.running != nil {
		return false
	}
	var sources []int
	for _, in := range m.instances() {
		sources = append(sources, in.source)
	}
	for _, failed := range m.failures {
		sources = append(sources, failed.source)
	}
	for _, source := range sources {
		if scan.Problems[source].Err != nil {
			return false
		}
	}
	return len(sources) > 0
}

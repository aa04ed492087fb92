package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/models/internal/catalog"
)

// start loads the start-up models, waiting for sources that are yet to appear.
func (r *Registry) start(ctx context.Context) {
	defer close(r.started)
	scan := r.rescan()
	var loads []*load
	var late []int
	for source := range r.sources {
		switch problem := scan.Problems[source]; {
		case r.onDemand && (problem.Err == nil || problem.Late || problem.Empty):
		case problem.Late:
			r.log.Warn("waiting for a model to appear; the server is not ready until then", "reason", problem.Err)
			late = append(late, source)
		default:
			loads = append(loads, r.loadSource(scan, source)...)
		}
	}
	for len(late) > 0 && r.pause(ctx, settleTime) {
		late = slices.DeleteFunc(late, func(source int) bool {
			scan, arrived := r.hasArrived(ctx, source)
			if arrived {
				loads = append(loads, r.loadSource(scan, source)...)
			}
			return arrived
		})
	}
	r.discovered.Store(len(late) == 0)

	var errs []error
	for _, source := range late {
		errs = append(errs, fmt.Errorf("%s had no model when the server stopped", r.sources[source]))
	}
	r.mu.Lock()
	for _, source := range slices.Sorted(maps.Keys(r.failedSources)) {
		errs = append(errs, r.failedSources[source])
	}
	r.mu.Unlock()
	// A model with versions in two sources is loaded, and fails, for each.
	reported := map[string]bool{}
	for _, l := range loads {
		if err := l.wait(ctx); err != nil && !reported[l.name] {
			errs, reported[l.name] = append(errs, err), true
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.startupErr = errors.Join(errs...)
}

// hasArrived reports whether a late source holds models whose files keep
// still, or has a fault that no wait will mend.
func (r *Registry) hasArrived(ctx context.Context, source int) (*catalog.Scan, bool) {
	scan := r.rescan()
	before := stampsOf(ctx, entriesOf(scan, source))
	if len(before) == 0 {
		// An empty folder, or files that are no model yet, are the start of a copy.
		problem := scan.Problems[source]
		return scan, problem.Err != nil && !problem.Late && !problem.Empty
	}
	if !r.pause(ctx, settleTime) {
		return scan, false
	}
	scan = r.rescan()
	return scan, allMatch(ctx, before, entriesOf(scan, source))
}

// loadSource requests a source's models and holds readiness back for them.
func (r *Registry) loadSource(scan *catalog.Scan, source int) []*load {
	err := scan.Problems[source].Err
	if err != nil {
		r.log.Error("source failed to load", "error", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.failedSources[source] = err
	}
	var loads []*load
	previous := ""
	for _, entry := range entriesOf(scan, source) {
		if entry.Name != previous && !r.closed {
			loads = append(loads, r.requestLoad(entry.Name, scan))
			m := r.find(entry.Name)
			m.required, m.onlyStep = true, false
		}
		previous = entry.Name
	}
	return loads
}

// brokenSources yields the start-up sources that still give no model. It needs r.mu.
func (r *Registry) brokenSources(yield func(int, catalog.Problem) bool) {
	for source := range r.failedSources {
		if problem, isBroken := r.scan.Problems[source]; isBroken && !yield(source, problem) {
			return
		}
	}
}

// entriesOf lists a source's entries by name.
func entriesOf(scan *catalog.Scan, source int) []*catalog.Entry {
	var entries []*catalog.Entry
	for _, name := range slices.Sorted(maps.Keys(scan.Models)) {
		for _, entry := range scan.Models[name] {
			if entry.Source == source {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

// rescan reads the sources again, and forgets the models that are gone from
// them and hold nothing.
func (r *Registry) rescan() *catalog.Scan {
	scan := r.catalog.Scan()
	r.mu.Lock()
	before := r.scan
	if scan.Number <= before.Number {
		r.mu.Unlock()
		return scan
	}
	r.scan = scan
	for _, value := range r.models.Range {
		m := value.(*model)
		if scan.Models[m.name] == nil && m.running == nil && len(m.instances()) == 0 && !m.required {
			r.models.Delete(m.name)
		}
	}
	r.mu.Unlock()
	for _, note := range scan.Notes {
		if !slices.Contains(before.Notes, note) {
			r.log.Warn("passed over in the repository", "reason", note)
		}
	}
	return scan
}

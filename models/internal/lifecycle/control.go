package lifecycle

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/models/internal/catalog"
	v2 "github.com/ortserve/ortserve/v2"
)

// Index scans the sources first, unless readyOnly.
func (r *Registry) Index(readyOnly bool) []v2.IndexEntry {
	if !readyOnly {
		r.rescan()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// From the weakest claim on a row to the strongest.
	rows := map[[2]string]v2.IndexEntry{}
	put := func(name, version string, state v2.ModelState, reason string) {
		rows[[2]string{name, version}] = v2.IndexEntry{Name: name, Version: version, State: state, Reason: reason}
	}
	for _, problem := range r.brokenSources {
		put(problem.Name, "", v2.StateUnavailable, problem.Err.Error())
	}
	for name, entries := range r.scan.Models {
		for _, entry := range entries {
			reason := "not loaded"
			if entry.Err != nil {
				reason = entry.Err.Error()
			}
			put(name, entry.Version, v2.StateUnavailable, reason)
		}
	}
	for in := range r.retired {
		put(in.Name, in.Version, v2.StateUnloading, "")
	}
	for _, m := range r.sortedModels() {
		for version, failed := range m.failures {
			put(m.name, version, v2.StateUnavailable, failed.err.Error())
		}
		for _, version := range m.pending() {
			put(m.name, version, v2.StateLoading, "")
		}
		for _, in := range m.instances() {
			state, reasons := v2.StateReady, []string{}
			if fault := in.Fault(); fault != nil {
				state, reasons = v2.StateUnavailable, append(reasons, fault.Error())
			}
			if failed := m.failures[in.Version]; failed != nil {
				reasons = append(reasons, failed.err.Error())
			}
			put(m.name, in.Version, state, strings.Join(reasons, "; "))
		}
	}
	index := make([]v2.IndexEntry, 0, len(rows))
	for _, row := range rows {
		if !readyOnly || row.State == v2.StateReady {
			index = append(index, row)
		}
	}
	slices.SortFunc(index, func(a, b v2.IndexEntry) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), catalog.CompareVersions(a.Version, b.Version))
	})
	return index
}

// Load waits for the model to be in line with its sources. It takes NAME or NAME@VERSION.
func (r *Registry) Load(ctx context.Context, id string) error {
	// The name is only ever a key into the scan, never a path or a Hub id.
	scan := r.rescan()
	name, version := r.SplitVersion(id)
	if scan.Models[name] == nil {
		if len(scan.Models) == 0 {
			return v2.Errorf(v2.NotFound, "%s is not in the repository, which holds no models", Describe(name, ""))
		}
		return v2.Errorf(v2.NotFound, "%s is not in the repository, which holds %s",
			Describe(name, ""), SomeOf(slices.Sorted(maps.Keys(scan.Models))))
	}
	entries := scan.Models[name]
	if version != "" && !slices.ContainsFunc(entries, func(entry *catalog.Entry) bool { return entry.Version == version }) {
		return v2.Errorf(v2.NotFound, "%s is not in the repository, or the model's version_policy leaves it out; "+
			"the repository index lists the versions", Describe(name, version))
	}
	r.mu.Lock()
	m, _ := r.models.LoadOrStore(name, &model{name: name})
	m.(*model).allow(version, entries)
	l := r.requestLoad(name, scan)
	l.reloadsSteps, m.(*model).onlyStep = true, false
	r.mu.Unlock()
	if err := l.wait(ctx); err != nil {
		return err
	}
	// A load passes over a version that is unloaded meanwhile, and goes on with the others.
	if r.Serving(name, version) == nil {
		return unloadedMeanwhile(name, version)
	}
	return nil
}

func unloadedMeanwhile(name, version string) error {
	return v2.Errorf(v2.NotReady, "%s was unloaded while it loaded", Describe(name, version))
}

// Unload waits for the model's memory to be free. It takes NAME or NAME@VERSION.
func (r *Registry) Unload(ctx context.Context, id string) error {
	if r.find(id) == nil {
		r.rescan()
	}
	name, version := r.SplitVersion(id)
	if version != "" {
		return r.unloadVersion(ctx, name, version)
	}
	r.mu.Lock()
	isSource := false
	for source, problem := range r.brokenSources {
		if problem.Name == name {
			delete(r.failedSources, source)
			isSource = true
		}
	}
	m := r.find(name)
	if m == nil {
		if !r.declares(name, "") && !isSource {
			r.mu.Unlock()
			return v2.Errorf(v2.NotFound, "%s is neither loaded nor in the repository", Describe(name, ""))
		}
		m = &model{name: name}
		r.models.Store(name, m)
	}
	m.unloaded = true
	wasServing := len(m.instances()) > 0
	freed := r.unload(m)
	r.mu.Unlock()
	if wasServing {
		r.log.Info("model unloaded", "model", name)
		r.warnOfEnsembles(name)
	}
	return waitForAll(ctx, freed...)
}

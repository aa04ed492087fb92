package models

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/models/internal/catalog"
	v2 "github.com/ortserve/ortserve/v2"
)

// RepositoryIndex lists what is loaded and, unless readyOnly, all else that
// the sources hold now.
func (r *Repository) RepositoryIndex(_ context.Context, readyOnly bool) ([]v2.IndexEntry, error) {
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
			if fault := in.fault(); fault != nil {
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
	return index, nil
}

// LoadModel scans the sources and loads the model if it is new, has changed or
// cannot answer. The load goes on if ctx ends.
func (r *Repository) LoadModel(ctx context.Context, name string, params v2.Parameters) error {
	if err := r.checkControl("load", params); err != nil {
		return err
	}
	// The name is only ever a key into the scan, never a path or a Hub id.
	scan := r.rescan()
	if scan.Models[name] == nil {
		if len(scan.Models) == 0 {
			return v2.Errorf(v2.NotFound, "%s is not in the repository, which holds no models", describe(name, ""))
		}
		return v2.Errorf(v2.NotFound, "%s is not in the repository, which holds %s",
			describe(name, ""), someOf(slices.Sorted(maps.Keys(scan.Models))))
	}
	r.mu.Lock()
	l := r.requestLoad(name, scan)
	r.mu.Unlock()
	return l.wait(ctx)
}

// UnloadModel stops serving every version of a model, and returns when its
// running calls have ended and its memory is free.
func (r *Repository) UnloadModel(ctx context.Context, name string, params v2.Parameters) error {
	// No model depends on another, so either value holds.
	if err := r.checkControl("unload", params, "unload_dependents"); err != nil {
		return err
	}
	if r.find(name) == nil {
		r.rescan()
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
			return v2.Errorf(v2.NotFound, "%s is neither loaded nor in the repository", describe(name, ""))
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
	}
	return waitForAll(ctx, freed)
}

func (r *Repository) checkControl(call string, params v2.Parameters, allowed ...string) error {
	if r.options.DisableLoadAPI {
		return v2.Errorf(v2.Forbidden, "this server does not %s models on request (--disable-load-api)", call)
	}
	for _, key := range slices.Sorted(maps.Keys(params)) {
		if !slices.Contains(allowed, key) {
			return v2.Errorf(v2.Invalid, "%s parameter %.100q is not supported: settings and files come only from the repository", call, key)
		}
	}
	return nil
}

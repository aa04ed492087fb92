package lifecycle

import (
	"context"
	"slices"

	"github.com/ortserve/ortserve/models/internal/catalog"
	"github.com/ortserve/ortserve/runtimes"
)

// sharedBase is the copy of a model that an adapter was loaded on, or tried to be.
type sharedBase struct {
	name, version string
	// stamp is nil if the base did not load.
	stamp *stamp
}

// FindBase looks for an adapter's base among the models of the last scan.
func (r *Registry) FindBase(adapter *catalog.Entry, named, revision string) (*catalog.Entry, error) {
	r.mu.Lock()
	scan := r.scan
	r.mu.Unlock()
	return r.catalog.FindBase(scan, adapter, named, revision)
}

// leaseBase loads an adapter's base as an ensemble does a step, and notes which copy it got.
func (r *Registry) leaseBase(ctx context.Context, adapter *Instance, entry *catalog.Entry) (runtimes.Model, func(), error) {
	base := &sharedBase{name: entry.Name, version: entry.Version}
	if entry.IsAdopted() {
		base.name = r.catalog.Adopt(entry)
		r.rescan()
	}
	adapter.stamp.base, adapter.Base = base, base.name
	r.mu.Lock()
	l, isOurs := r.requestStep(base.name, base.version, r.Serving(base.name, base.version) == nil)
	r.mu.Unlock()
	if l != nil {
		if err := l.wait(ctx); err != nil && (isOurs && r.Serving(base.name, base.version) == nil || ctx.Err() != nil) {
			return nil, nil, err
		}
	}
	in, err := r.Lease(base.name, base.version)
	if err != nil {
		return nil, nil, err
	}
	base.stamp = in.stamp
	return in.Model, in.Release, nil
}

// hasNewBase reports whether another copy of the base serves than the one that this load saw.
func (r *Registry) hasNewBase(s *stamp) bool {
	if s == nil || s.base == nil {
		return false
	}
	in := r.Serving(s.base.name, s.base.version)
	return in != nil && in.stamp != s.base.stamp
}

// moveAdapters loads again those on an earlier copy of a model, which stays in memory until they leave it. It needs r.mu.
func (r *Registry) moveAdapters(name string) {
	for _, m := range r.sortedModels() {
		isBehind := func(in *Instance) bool { return in.Base == name && r.hasNewBase(in.stamp) }
		if r.scan.Models[m.name] != nil && slices.ContainsFunc(m.instances(), isBehind) {
			r.requestLoad(m.name, r.scan)
		}
	}
}

// HasDeclaredBase is true of an adapter whose base a source holds, whether or not that serves.
func (r *Registry) HasDeclaredBase(name string) bool {
	in := r.Serving(name, "")
	if in == nil || in.Base == "" {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.scan.Models[in.Base], func(e *catalog.Entry) bool { return !e.IsAdopted() })
}

// Scan reads the sources again.
func (r *Registry) Scan() *catalog.Scan { return r.rescan() }

// IsAdopted is true of a model that serves only because an adapter needs it.
func (in *Instance) IsAdopted() bool { return in.isAdopted }

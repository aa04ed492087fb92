package lifecycle

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/ortserve/ortserve/models/internal/settings"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// Description says what an instance is.
type Description struct {
	Name, Version string
	// Runtime is the name of the runtime that loaded it.
	Runtime string
	Info    runtimes.Info
	// Ignored names the settings that have no effect.
	Ignored []string
	// Base is the name of an adapter's base model, or its Hub id if that is not served.
	Base string
}

// Instance is one loaded copy of a model version.
type Instance struct {
	Description
	// Model may be called only under a lease.
	Model    runtimes.Model
	Settings settings.Model
	// Location is its files' Hub id or path, and Commit the Hub's commit, if they are one.
	Location, Commit string
	// stamp is what the copy was loaded from, and source its source's index.
	stamp     *stamp
	source    int
	stats     *statistics
	isAdopted bool

	// holders counts the leases, and one more while the instance is published.
	holders atomic.Int64
	// drained is closed by the last holder, and closed once the model is freed.
	drained chan struct{}
	closed  chan struct{}
}

// Fault is why the instance cannot answer now, or nil.
func (in *Instance) Fault() error {
	if model, ok := in.Model.(runtimes.Fallible); ok {
		return model.Fault()
	}
	return nil
}

func (in *Instance) canAnswer() bool { return in.Fault() == nil }

// hold fails once the last holder has left.
func (in *Instance) hold() bool {
	for {
		n := in.holders.Load()
		if n == 0 {
			return false
		}
		if in.holders.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// Release ends a lease.
func (in *Instance) Release() {
	if in.holders.Add(-1) == 0 {
		close(in.drained)
	}
}

// Lease returns a model version, which stays open until its release.
func (r *Registry) Lease(name, version string) (*Instance, error) {
	for {
		in, err := r.LookUp(name, version)
		// A hold fails only after a swap, so the next look-up sees what followed.
		if err != nil || in.hold() {
			return in, err
		}
	}
}

// LookUp returns an instance that may be described, but not called.
func (r *Registry) LookUp(name, version string) (*Instance, error) {
	if in := r.find(name).serves(version); in != nil {
		return in, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	// A load may have ended since.
	m := r.find(name)
	if in := m.serves(version); in != nil {
		return in, nil
	}
	return nil, r.whyNotServing(m, name, version)
}

// Versions are those of a model that serve, oldest first.
func (r *Registry) Versions(name string) []string { return r.find(name).versions() }

func (r *Registry) find(name string) *model {
	value, _ := r.models.Load(name)
	m, _ := value.(*model)
	return m
}

// whyNotServing needs r.mu.
func (r *Registry) whyNotServing(m *model, name, version string) error {
	subject := Describe(name, version)
	if r.closed {
		return errClosed
	}
	if m != nil {
		if m.isLoading(version) {
			return v2.Errorf(v2.NotReady, "%s is loading; try again shortly", subject)
		}
		if failed := m.failureOf(version); failed != nil {
			return v2.Errorf(v2.NotReady, "%w", failed.err)
		}
		if version != "" && m.withheld[version] {
			return v2.Errorf(v2.NotFound, "%s is not loaded; load %q to serve it", subject, name+"@"+version)
		}
		if serving := m.versions(); len(m.instances()) > 0 {
			if len(serving) == 0 {
				return v2.Errorf(v2.NotFound, "%s not found: the model has no versions, so leave the version out", subject)
			}
			return v2.Errorf(v2.NotFound, "%s not found; its versions are %s", subject, SomeOf(serving))
		}
		if m.required {
			return v2.Errorf(v2.NotReady, "%s is about to load; try again shortly", subject)
		}
	}
	for _, problem := range r.brokenSources {
		if problem.Name == name {
			return v2.Errorf(v2.NotReady, "%s failed to load: %w", subject, problem.Err)
		}
	}
	switch {
	case !r.discovered.Load():
		return v2.Errorf(v2.NotReady, "the server is still looking for its models; try again shortly")
	case r.declares(name, version):
		return v2.Errorf(v2.NotFound, "%s is in the repository but is not loaded", subject)
	}
	var names []string
	for _, other := range r.sortedModels() {
		if len(other.instances()) > 0 {
			names = append(names, other.name)
		}
	}
	if len(names) == 0 {
		return v2.Errorf(v2.NotFound, "%s not found; no model is loaded", subject)
	}
	return v2.Errorf(v2.NotFound, "%s not found; this server has %s", subject, SomeOf(names))
}

// declares reports whether the last scan found the model. It needs r.mu.
func (r *Registry) declares(name, version string) bool {
	for _, entry := range r.scan.Models[name] {
		if version == "" || version == entry.Version {
			return true
		}
	}
	return false
}

// Describe names a model for a message. It is safe for names that a caller sent.
func Describe(name, version string) string {
	if version == "" {
		return fmt.Sprintf("model %.100q", name)
	}
	return fmt.Sprintf("model %.100q version %.40q", name, version)
}

// SomeOf lists names for an error message, which must stay short.
func SomeOf(names []string) string {
	const most = 10
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

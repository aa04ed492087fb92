package models

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/ortserve/ortserve/models/internal/settings"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// instance is one loaded copy of a model version.
type instance struct {
	LoadedModel
	model    runtimes.Model
	settings settings.Model
	// stamp is what the copy was loaded from, and source its source's index.
	stamp  *stamp
	source int
	stats  *statistics

	// holders counts the leases, and one more while the instance is published.
	holders atomic.Int64
	// drained is closed by the last holder, and closed once the model is freed.
	drained chan struct{}
	closed  chan struct{}
}

// fault is why the instance cannot answer now, or nil.
func (in *instance) fault() error {
	if model, ok := in.model.(runtimes.Fallible); ok {
		return model.Fault()
	}
	return nil
}

func (in *instance) canAnswer() bool { return in.fault() == nil }

// hold fails once the last holder has left.
func (in *instance) hold() bool {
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

func (in *instance) release() {
	if in.holders.Add(-1) == 0 {
		close(in.drained)
	}
}

// lease returns a model version, which stays open until its release.
func (r *Repository) lease(name, version string) (*instance, error) {
	for {
		in, err := r.lookUp(name, version)
		// A hold fails only after a swap, so the next look-up sees what followed.
		if err != nil || in.hold() {
			return in, err
		}
	}
}

// lookUp returns an instance that may be described, but not called.
func (r *Repository) lookUp(name, version string) (*instance, error) {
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

func (r *Repository) find(name string) *model {
	value, _ := r.models.Load(name)
	m, _ := value.(*model)
	return m
}

// whyNotServing needs r.mu.
func (r *Repository) whyNotServing(m *model, name, version string) error {
	subject := describe(name, version)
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
		if serving := m.versions(); len(m.instances()) > 0 {
			if len(serving) == 0 {
				return v2.Errorf(v2.NotFound, "%s not found: the model has no versions, so leave the version out", subject)
			}
			return v2.Errorf(v2.NotFound, "%s not found; its versions are %s", subject, someOf(serving))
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
	return v2.Errorf(v2.NotFound, "%s not found; this server has %s", subject, someOf(names))
}

// declares reports whether the last scan found the model. It needs r.mu.
func (r *Repository) declares(name, version string) bool {
	for _, entry := range r.scan.Models[name] {
		if version == "" || version == entry.Version {
			return true
		}
	}
	return false
}

// describe is safe for names that a caller sent.
func describe(name, version string) string {
	if version == "" {
		return fmt.Sprintf("model %.100q", name)
	}
	return fmt.Sprintf("model %.100q version %.40q", name, version)
}

// someOf lists names for an error message, which must stay short.
func someOf(names []string) string {
	const most = 10
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

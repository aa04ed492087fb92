package lifecycle

import (
	"context"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/models/internal/catalog"
	v2 "github.com/ortserve/ortserve/v2"
)

// SplitVersion reads NAME@VERSION, unless a model has all of that for its name.
func (r *Registry) SplitVersion(id string) (name, version string) {
	at := strings.LastIndex(id, "@")
	if at <= 0 || at == len(id)-1 || r.find(id) != nil {
		return id, ""
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.declares(id, "") {
		return id, ""
	}
	for _, problem := range r.brokenSources {
		if problem.Name == id {
			return id, ""
		}
	}
	return id[:at], id[at+1:]
}

// opening is the version that a load is at.
type opening struct {
	version string
	cancel  context.CancelFunc
	// dropped is set if the version is unloaded meanwhile.
	dropped bool
	// done is closed once it serves, or holds no memory.
	done chan struct{}
}

// wanted leaves out the versions that a caller unloaded. It needs r.mu.
func (m *model) wanted(entries []*catalog.Entry) []*catalog.Entry {
	if m == nil || len(m.withheld) == 0 {
		return entries
	}
	return slices.DeleteFunc(slices.Clone(entries), func(entry *catalog.Entry) bool { return m.withheld[entry.Version] })
}

// leftOut are the serving versions that the entries lack, newest first.
func (m *model) leftOut(entries []*catalog.Entry) []*Instance {
	return slices.DeleteFunc(slices.Clone(m.instances()), func(in *Instance) bool {
		return slices.ContainsFunc(entries, func(entry *catalog.Entry) bool { return entry.Version == in.Version })
	})
}

// displaced are the versions to retire once the entries serve. An old one keeps
// the place of each update that was given up. It needs r.mu.
func (m *model) displaced(entries []*catalog.Entry) []*Instance {
	if len(m.wanted(entries)) == 0 {
		return nil
	}
	old := m.leftOut(entries)
	for _, entry := range entries {
		if len(old) > 0 && m.withheld[entry.Version] && m.givenUp[entry.Version] {
			old = old[1:]
		}
	}
	return old
}

func (m *model) withhold(version string, entries []*catalog.Entry) {
	if m.withheld == nil {
		m.withheld, m.givenUp = map[string]bool{}, map[string]bool{}
	}
	if !m.withheld[version] {
		m.withheld[version], m.givenUp[version] = true, m.exactly(version) == nil && len(m.leftOut(entries)) > 0
	}
	delete(m.failures, version)
}

// allow has the next load take in a version, or every version if that is empty.
// A model that is out of service gets only what was asked for. It needs r.mu.
func (m *model) allow(version string, entries []*catalog.Entry) {
	if version == "" {
		m.withheld = nil
		return
	}
	if len(m.instances()) == 0 && !m.isLoading("") {
		for _, entry := range entries {
			if entry.Version != version {
				m.withhold(entry.Version, entries)
			}
		}
	}
	delete(m.withheld, version)
}

// unloadVersion waits for one version's memory to be free.
func (r *Registry) unloadVersion(ctx context.Context, name, version string) error {
	r.mu.Lock()
	m := r.find(name)
	in := m.exactly(version)
	if in == nil && !r.declares(name, version) {
		r.mu.Unlock()
		return v2.Errorf(v2.NotFound, "%s is neither loaded nor in the repository", Describe(name, version))
	}
	if m == nil {
		m = &model{name: name, unloaded: r.onDemand}
		r.models.Store(name, m)
	}
	hadFailed := m.failures[version] != nil
	m.withhold(version, r.scan.Models[name])
	if hadFailed && len(m.failures) == 0 && m.running == nil || len(m.wanted(r.scan.Models[name])) == 0 {
		m.required = false
	}
	r.publish(m, slices.DeleteFunc(slices.Clone(m.instances()), func(other *Instance) bool { return other == in }))
	var freed []chan struct{}
	if o := m.opening; o != nil && o.version == version {
		o.dropped = true
		o.cancel()
		freed = append(freed, o.done)
	}
	for retired := range r.retired {
		if retired.Name == name && retired.Version == version {
			freed = append(freed, retired.closed)
		}
	}
	r.mu.Unlock()
	if in != nil {
		r.log.Info("model unloaded", "model", name, "version", version)
		r.warnOfEnsembles(name)
	}
	return waitForAll(ctx, freed...)
}

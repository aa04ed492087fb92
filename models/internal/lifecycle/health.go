package lifecycle

import (
	"errors"
	"strings"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// Live is false once a model that serves has a fault that only a restart mends.
func (r *Registry) Live() bool {
	for _, m := range r.models.Range {
		for _, in := range m.(*model).instances() {
			if errors.Is(in.Fault(), runtimes.ErrFatal) {
				return false
			}
		}
	}
	return true
}

// Ready is true once every start-up model has loaded, for as long as no model
// that serves has a lasting fault.
func (r *Registry) Ready(mayBeEmpty bool) bool {
	return r.discovered.Load() && r.isStartupComplete() && r.canAnswer(mayBeEmpty)
}

// IsPastStartup says that no start-up model is still to come. Unlike Started,
// which waits on a goroutine of its own, it is never later than Ready.
func (r *Registry) IsPastStartup() bool {
	select {
	case <-r.started:
		return true
	default:
		return r.discovered.Load() && r.isStartupComplete()
	}
}

// canAnswer does not count a model that is recovering against the others, or a
// request that ends its worker on each replica would take them all out of service.
// Nor does it count an ensemble, whose steps may serve well without it.
func (r *Registry) canAnswer(mayBeEmpty bool) bool {
	var someAnswer, someRecover bool
	for _, m := range r.models.Range {
		for _, in := range m.(*model).instances() {
			switch fault := in.Fault(); {
			case fault == nil:
				someAnswer = true
			case errors.Is(fault, runtimes.ErrRecovering), in.isEnsemble():
				someRecover = true
			default:
				return false
			}
		}
	}
	return someAnswer || !someRecover && mayBeEmpty
}

func (r *Registry) isStartupComplete() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for source := range r.failedSources {
		if !r.servesFrom(source) {
			return false
		}
		delete(r.failedSources, source)
	}
	for _, m := range r.models.Range {
		if m.(*model).required {
			return false
		}
	}
	return true
}

func (r *Registry) servesFrom(source int) bool {
	for _, m := range r.models.Range {
		if in := m.(*model).serves(""); in != nil && in.source == source {
			return true
		}
	}
	return false
}

// ModelReady fails only for a model that the repository does not hold.
func (r *Registry) ModelReady(name, version string) (bool, error) {
	in, err := r.LookUp(name, version)
	if err == nil {
		return in.canAnswer(), nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if v2.KindOf(err) == v2.NotReady || r.declares(name, version) {
		return false, nil
	}
	return false, err
}

// LoadFailures is how a model's loads have gone.
type LoadFailures struct {
	// Total counts each try at each version.
	Total uint64
	// Failing says that the last try at some version failed.
	Failing bool
}

// LoadFailures covers, by name, the models that are meant to serve, and the
// start-up sources that give none.
func (r *Registry) LoadFailures() map[string]LoadFailures {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := map[string]LoadFailures{}
	for _, value := range r.models.Range {
		if m := value.(*model); !m.unloaded {
			all[m.name] = LoadFailures{Total: m.failedLoads, Failing: len(m.failures) > 0}
		}
	}
	for _, problem := range r.brokenSources {
		// A path, unlike a model's name, may be any bytes.
		name := strings.ToValidUTF8(problem.Name, "?")
		all[name] = LoadFailures{Total: all[name].Total + 1, Failing: true}
	}
	return all
}

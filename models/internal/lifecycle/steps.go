package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/models/internal/catalog"
	v2 "github.com/ortserve/ortserve/v2"
)

// DescribeStep names one of an ensemble's steps for a message. It counts from 1.
func DescribeStep(index int, step v2.EnsembleStep) string {
	return fmt.Sprintf("step %d (%s)", index+1, Describe(step.Model, step.VersionName()))
}

// Serving is [Registry.LookUp] with no lock and no reason. It is nil for a model that does not serve.
func (r *Registry) Serving(name, version string) *Instance { return r.find(name).serves(version) }

func (in *Instance) isEnsemble() bool { return len(in.Settings.Steps) > 0 }

// stepsIn names the models that some versions of an ensemble call.
func stepsIn(entries []*catalog.Entry) (names []string) {
	for _, entry := range entries {
		for _, step := range entry.Settings.Steps {
			names = append(names, step.Model)
		}
	}
	return names
}

// servingSteps names the models that m's serving copies call, or share as their base.
func (m *model) servingSteps() (names []string) {
	for _, in := range m.instances() {
		for _, step := range in.Settings.Steps {
			names = append(names, step.Model)
		}
		if base := in.stamp.base; base != nil {
			names = append(names, base.name)
		}
	}
	return names
}

// plannedSteps names the models that a load of this one waits for, or would. It needs r.mu.
func (r *Registry) plannedSteps(name string) []string {
	names := stepsIn(r.scan.Models[name])
	if m := r.find(name); m != nil {
		for _, l := range []*load{m.running, m.queued} {
			if l != nil {
				names = append(names, stepsIn(l.entries)...)
			}
		}
	}
	return names
}

// knownSteps are both the planned and the serving ones. It needs r.mu.
func (r *Registry) knownSteps(name string) []string {
	return append(r.plannedSteps(name), r.find(name).servingSteps()...)
}

// pathTo leads from a model through steps to the first that isGoal. It is nil if there is none.
func pathTo(from string, stepsOf func(string) []string, isGoal func(string) bool) []string {
	seen := map[string]bool{}
	var walk func(path []string) []string
	walk = func(path []string) []string {
		for _, step := range stepsOf(path[len(path)-1]) {
			if isGoal(step) {
				return append(path, step)
			}
			if !seen[step] {
				seen[step] = true
				if found := walk(append(path, step)); found != nil {
					return found
				}
			}
		}
		return nil
	}
	return walk([]string{from})
}

func checkCycle(name string, stepsOf func(string) []string) error {
	if cycle := pathTo(name, stepsOf, func(step string) bool { return step == name }); cycle != nil {
		return fmt.Errorf("the ensembles form a cycle: %s", strings.Join(cycle, " calls "))
	}
	return nil
}

// loadSteps waits for the models that an ensemble's entry calls. It holds no
// slot meanwhile, and no two loads wait for each other, since that is a cycle.
func (r *Registry) loadSteps(ctx context.Context, l *load, entry *catalog.Entry) error {
	steps := entry.Settings.Steps
	if len(steps) == 0 || entry.Err != nil {
		return nil
	}
	loads, isOurs := make([]*load, len(steps)), make([]bool, len(steps))
	r.mu.Lock()
	err := checkCycle(entry.Name, r.plannedSteps)
	if err == nil && l.abandoned == nil && !r.find(entry.Name).withheld[entry.Version] {
		for i, step := range steps {
			loads[i], isOurs[i] = r.requestStep(step.Model, step.VersionName(), l.reloadsSteps)
		}
	}
	r.mu.Unlock()
	if err != nil {
		return err
	}
	for i, step := range loads {
		if step == nil {
			continue
		}
		if err := waitForAll(ctx, step.done); err != nil {
			return fmt.Errorf("%s: %w", DescribeStep(i, steps[i]), err)
		}
		// Another's load that fails may leave an earlier copy, which will do.
		if failed := r.failureOfStep(steps[i]); failed != nil && isOurs[i] {
			return fmt.Errorf("%s: %w", DescribeStep(i, steps[i]), failed.err)
		}
	}
	// A nested ensemble whose update has failed still calls its earlier steps.
	r.mu.Lock()
	defer r.mu.Unlock()
	return checkCycle(entry.Name, r.knownSteps)
}

// requestStep returns the load to wait for, if any, and whether it is the
// ensemble's doing. Unless reload, it starts only a model's first. It needs r.mu.
func (r *Registry) requestStep(name, version string, reload bool) (_ *load, isOurs bool) {
	m := r.find(name)
	// A version that a caller unloaded comes back only if the step cannot do without it.
	if reload && m != nil && m.serves(version) == nil {
		m.allow(version, nil)
	}
	isIdle := m == nil || m.running == nil && len(m.instances()) == 0
	isUntried := m == nil || isIdle && len(m.failures) == 0 && !m.unloaded
	switch {
	case r.scan.Models[name] != nil && (reload || isUntried):
		l := r.requestLoad(name, r.scan)
		l.reloadsSteps = l.reloadsSteps || reload
		if m := r.find(name); m != nil && isIdle && !m.required {
			m.onlyStep = true
		}
		return l, true
	case m == nil:
		return nil, false
	case m.queued != nil:
		return m.queued, false
	}
	return m.running, false
}

// failureOfStep is that of the version which the step calls, or would if it had loaded.
func (r *Registry) failureOfStep(step v2.EnsembleStep) *failure {
	r.mu.Lock()
	defer r.mu.Unlock()
	m, version := r.find(step.Model), step.VersionName()
	if m == nil {
		return nil
	}
	in := m.serves(version)
	if in == nil {
		return m.failureOf(version)
	}
	for failed := range m.failures {
		if version == "" && catalog.CompareVersions(failed, in.Version) > 0 {
			return m.failureOf("")
		}
	}
	return m.failures[in.Version]
}

// stepStamp is the state of a step. An ensemble that failed may load once that changes.
type stepStamp struct {
	// serving is nil if no copy can answer.
	serving   *stamp
	hasFailed bool
}

func (r *Registry) stepStamps(entry *catalog.Entry) []stepStamp {
	stamps := make([]stepStamp, len(entry.Settings.Steps))
	for i, step := range entry.Settings.Steps {
		stamps[i].hasFailed = r.failureOfStep(step) != nil
		if in := r.Serving(step.Model, step.VersionName()); in != nil && in.canAnswer() {
			stamps[i].serving = in.stamp
		}
	}
	return stamps
}

// warnOfEnsembles logs those that a change of this model has left unable to answer.
func (r *Registry) warnOfEnsembles(name string) {
	for _, m := range r.sortedModels() {
		r.mu.Lock()
		isLoading := m.running != nil
		r.mu.Unlock()
		if isLoading || !slices.Contains(m.servingSteps(), name) {
			continue
		}
		for _, in := range m.instances() {
			if fault := in.Fault(); fault != nil {
				r.log.Error("an ensemble is not ready, since one of its steps has changed", "model", in.Name, "version", in.Version, "error", fault)
			}
		}
	}
}

// UnloadWithSteps also unloads, as Triton's unload_dependents does, the model's steps
// that were loaded only as steps, and that no other ensemble calls.
func (r *Registry) UnloadWithSteps(ctx context.Context, id string) error {
	name, _ := r.SplitVersion(id)
	r.mu.Lock()
	steps := r.knownSteps(name)
	r.mu.Unlock()
	if err := r.Unload(ctx, id); err != nil {
		return err
	}
	var freed []chan struct{}
	var unloaded []string
	r.mu.Lock()
	for i := 0; i < len(steps); i++ {
		if m := r.find(steps[i]); m != nil && m.onlyStep && !r.isCalled(m.name) {
			steps = append(steps, r.knownSteps(m.name)...)
			m.onlyStep, m.unloaded = false, true
			freed, unloaded = append(freed, r.unload(m)...), append(unloaded, m.name)
		}
	}
	r.mu.Unlock()
	for _, step := range unloaded {
		r.log.Info("model unloaded with its ensemble", "model", step)
	}
	return waitForAll(ctx, freed...)
}

// isCalled reports whether an ensemble that serves or loads has the model as a step. It needs r.mu.
func (r *Registry) isCalled(name string) bool {
	return slices.ContainsFunc(r.sortedModels(), func(m *model) bool {
		return slices.Contains(m.servingSteps(), name) || len(m.pending()) > 0 && slices.Contains(r.plannedSteps(m.name), name)
	})
}

// Package ensemble serves Triton's ensembles: models whose steps are other
// models of the repository, joined by the names of their tensors.
//
// An ensemble holds nothing between calls. Each call leases the copies of the
// steps' models that serve at that moment, and a lease never waits.
package ensemble

import (
	"context"
	"errors"
	"fmt"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/models/internal/lifecycle"
	"github.com/ortserve/ortserve/models/internal/settings"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// Runtime loads one ensemble, once the models of its steps serve.
type Runtime struct {
	Steps    []v2.EnsembleStep
	Registry *lifecycle.Registry
	// Call makes a step's call as any other to the leased instance, for which model answers.
	Call func(ctx context.Context, in *lifecycle.Instance, model runtimes.Model, req *v2.InferRequest, inParts bool, send func(*v2.InferResponse) error) error
}

// Name is Triton's platform.
func (Runtime) Name() string { return settings.EnsemblePlatform }

// Recognizes nothing, since an ensemble has no files.
func (Runtime) Recognizes([]string) bool { return false }

// Settings are the steps' own.
func (Runtime) Settings() []string { return nil }

// Prepare checks what it can without the steps' models.
func (r Runtime) Prepare(_ context.Context, spec runtimes.Spec, _ string) error {
	_, err := newGraph(spec.Inputs, spec.Outputs, r.Steps)
	return err
}

// Load fails unless the steps fit together.
func (r Runtime) Load(_ context.Context, spec runtimes.Spec) (runtimes.Model, error) {
	g, err := newGraph(spec.Inputs, spec.Outputs, r.Steps)
	if err != nil {
		return nil, err
	}
	m := &model{
		runtime: r, graph: g, signature: arrays.NewSignature(spec.Inputs, spec.Outputs, spec.Labels, spec.MaxBatchSize),
		info: runtimes.Info{
			Platform: settings.EnsemblePlatform, Inputs: spec.Inputs, Outputs: spec.Outputs, Device: "cpu",
			MaxBatchSize: spec.MaxBatchSize, RunsAlone: spec.MaxBatchSize > 0,
		},
	}
	if _, err := m.bind(r.Registry.LookUp); err != nil {
		// A step's failure is tried again when that step changes, not after a pause.
		return nil, v2.Errorf(v2.Invalid, "%s", err.Error())
	}
	return m, nil
}

type model struct {
	*graph
	runtime   Runtime
	info      runtimes.Info
	signature *arrays.Signature
}

func (m *model) Info() runtimes.Info { return m.info }

func (m *model) Close() error { return nil }

var errNotLoaded = errors.New("it is not loaded")

// Fault takes no lock, since the registry may hold its own.
func (m *model) Fault() error {
	var fault error
	_, err := m.bind(func(name, version string) (*lifecycle.Instance, error) {
		in := m.runtime.Registry.Serving(name, version)
		if in == nil {
			return nil, errNotLoaded
		}
		if _, isNested := in.Model.(*model); !isNested && fault == nil {
			if fault = in.Fault(); fault != nil {
				fault = fmt.Errorf("a step's %s: %w", lifecycle.Describe(name, version), fault)
			}
		}
		return in, nil
	})
	if err != nil {
		return notReady(err)
	}
	return fault
}

func notReady(cause error) error {
	return v2.Errorf(v2.NotReady, "the ensemble cannot answer: %w", cause)
}

func (m *model) Infer(ctx context.Context, req *v2.InferRequest) (reply *v2.InferResponse, err error) {
	err = m.lease(func(b *binding) error {
		reply, err = b.Infer(ctx, req)
		return err
	})
	return reply, err
}

func (m *model) InferStream(ctx context.Context, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	return m.lease(func(b *binding) error { return b.InferStream(ctx, req, send) })
}

// lease holds every step's model from the start, those of nested ensembles too,
// so that no swap, unload or shutdown fails a call that has begun.
func (m *model) lease(use func(*binding) error) error {
	var held []*lifecycle.Instance
	defer func() {
		for _, in := range held {
			in.Release()
		}
	}()
	b, err := m.bind(func(name, version string) (*lifecycle.Instance, error) {
		in, err := m.runtime.Registry.Lease(name, version)
		if err == nil {
			held = append(held, in)
		}
		return in, err
	})
	if err != nil {
		return notReady(err)
	}
	return use(b)
}

// binding is an ensemble with one copy of each step's model.
type binding struct {
	*model
	members []member
	// given describes each tensor as its source does.
	given map[string]port
}

type member struct {
	*lifecycle.Instance
	// answerer is the instance's model or, for a nested ensemble, its binding.
	answerer runtimes.Model
	// takes is by the model's names for its inputs.
	takes map[string]port
}

func (m *model) bind(find func(name, version string) (*lifecycle.Instance, error)) (*binding, error) {
	b := &binding{model: m, members: make([]member, len(m.steps))}
	for i, step := range m.steps {
		in, err := find(step.Model, step.VersionName())
		if err == nil {
			b.members[i] = member{Instance: in, answerer: in.Model}
			if nested, isNested := in.Model.(*model); isNested {
				b.members[i].answerer, err = nested.bind(find)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.describe(i), err)
		}
	}
	return b, b.fit()
}

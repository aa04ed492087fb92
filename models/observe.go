package models

import (
	"context"

	"github.com/ortserve/ortserve/runtimes"
)

// Call is one call to a model, by any API.
type Call struct {
	// Model is nil if the name and version that were asked for are not serving.
	Model *LoadedModel
	// ID is the caller's. Where it is empty, an Interceptor may give the reply's.
	ID string
}

// Interceptor surrounds every call to a model. It calls run once, and returns
// run's error or one that wraps it.
type Interceptor func(ctx context.Context, call *Call, run func(context.Context) error) error

// withModel leases a model for as long as run takes, and gives run the reply's id.
func (r *Repository) withModel(ctx context.Context, name, version, id string, run func(ctx context.Context, in *instance, id string) error) error {
	call := &Call{ID: id}
	in, err := r.lease(name, version)
	if err != nil {
		return r.intercept(ctx, call, func(context.Context) error { return err })
	}
	defer in.release()
	call.Model = &in.LoadedModel
	return r.intercept(ctx, call, func(ctx context.Context) error { return run(ctx, in, replyID(call.ID)) })
}

func (r *Repository) intercept(ctx context.Context, call *Call, run func(context.Context) error) error {
	answer := func(ctx context.Context) error { return r.retryAfterSwap(run(ctx)) }
	if r.options.Intercept == nil {
		return answer(ctx)
	}
	return r.options.Intercept(ctx, call, answer)
}

// Activity is what a serving model version has done, and is doing.
type Activity struct {
	LoadedModel
	// Counts include the copies that this one replaced.
	runtimes.Counts
}

// Activity covers the models of [Repository.Models]. It never waits for a run
// or a load.
func (r *Repository) Activity() []Activity {
	var all []Activity
	for _, m := range r.sortedModels() {
		for _, in := range m.instances() {
			_, counts := in.stats.snapshot()
			all = append(all, Activity{in.LoadedModel, counts})
		}
	}
	return all
}

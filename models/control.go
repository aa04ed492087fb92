package models

import (
	"context"
	"maps"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
)

// RepositoryIndex lists what is loaded and, unless readyOnly, all else that
// the sources hold now.
func (r *Repository) RepositoryIndex(_ context.Context, readyOnly bool) ([]v2.IndexEntry, error) {
	return r.registry.Index(readyOnly), nil
}

// LoadModel scans the sources and loads the model if it is new, has changed or
// cannot answer. The load goes on if ctx ends. NAME brings back every version that
// was unloaded, and NAME@VERSION one.
func (r *Repository) LoadModel(ctx context.Context, name string, params v2.Parameters) error {
	if err := r.checkControl("load", params); err != nil {
		return err
	}
	return r.registry.Load(ctx, name)
}

// unloadDependents is Triton's parameter that unloads an ensemble's steps with it.
const unloadDependents = "unload_dependents"

// UnloadModel stops serving every version of NAME, or only NAME@VERSION, and
// returns when its running calls have ended and its memory is free.
func (r *Repository) UnloadModel(ctx context.Context, name string, params v2.Parameters) error {
	if err := r.checkControl("unload", params, unloadDependents); err != nil {
		return err
	}
	if withSteps, isBool := params[unloadDependents].(bool); withSteps {
		return r.registry.UnloadWithSteps(ctx, name)
	} else if !isBool && params[unloadDependents] != nil {
		return v2.Errorf(v2.Invalid, "%s must be true or false", unloadDependents)
	}
	return r.registry.Unload(ctx, name)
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

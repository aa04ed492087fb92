package models

import (
	"cmp"
	"context"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

// AcquireAny implements [codecs.FileBackend].
func (r *Repository) AcquireAny(ctx context.Context, name string) (codecs.TextModel, func(), error) {
	id := cmp.Or(name, r.options.DefaultModel)
	if id == "" && r.registry.IsPastStartup() {
		if names := r.registry.Names(); len(names) == 1 {
			id = names[0]
		}
	}
	if id == "" {
		return r.Acquire(ctx, name, nil)
	}
	in, err := r.registry.Lease(r.registry.SplitVersion(id))
	if err != nil {
		return r.Acquire(ctx, name, nil)
	}
	var model codecs.TextModel
	if reader, ok := in.Model.(codecs.FileReader); ok {
		model, err = reader.ForFiles()
	}
	if model != nil {
		v2.ReportVersion(ctx, in.Version)
		return leasedTextModel{model, r, in}, in.Release, nil
	}
	in.Release()
	// A default model that takes only tensors leaves the route to one that reads text.
	if err != nil && (name != "" || r.options.DefaultModel == "") {
		return nil, nil, r.refuse(ctx, &Call{}, err)
	}
	return r.Acquire(ctx, name, nil)
}

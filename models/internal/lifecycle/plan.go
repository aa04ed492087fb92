package lifecycle

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ortserve/ortserve/models/internal/catalog"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// Planner chooses an entry's runtime. It completes spec, which comes with the
// entry's settings and its local files.
type Planner func(ctx context.Context, entry *catalog.Entry, spec runtimes.Spec) (Plan, error)

// Plan is an entry made ready for its runtime.
type Plan struct {
	Runtime runtimes.Runtime
	Spec    runtimes.Spec
	Ignored []string
	// Base is the entry of Spec.Base.
	Base *catalog.Entry
}

// SpecOf is what a [Planner] would be given for the entry.
func SpecOf(ctx context.Context, entry *catalog.Entry) runtimes.Spec {
	return stampOf(ctx, entry).spec(entry)
}

// spec reads a local model's files through the stamp, which notes each one.
func (s *stamp) spec(entry *catalog.Entry) runtimes.Spec {
	spec := entry.Settings.Spec
	spec.Name, spec.Version, spec.File = entry.Name, entry.Version, entry.File
	if s.files != nil {
		spec.Files = s.files
	}
	if s.tokenizer != nil {
		spec.Tokenizer = s.tokenizer
	}
	if s.handler != nil {
		spec.Handler = s.handler
	}
	return spec
}

func (p Plan) hasPython(ctx context.Context) bool {
	_, err := cmp.Or(p.Spec.Handler, p.Spec.Files).Stat(ctx, runtimes.PythonHandler)
	return err == nil || p.Runtime.Name() == runtimes.PythonBackend
}

// explained says what the files are, if that is why their runtime refused them.
func explained(ctx context.Context, files runtimes.Files, refusal error) error {
	if v2.KindOf(refusal) != v2.Invalid {
		return refusal
	}
	if names, err := files.List(ctx); err == nil && catalog.Unserved(names) != "" {
		return fmt.Errorf("%s holds %s (%w)", files, catalog.Unserved(names), refusal)
	}
	return refusal
}

package encode

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/convert"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// Rehearse implements [convert.Builder].
func (p *Pipeline) Rehearse(ctx context.Context, r convert.Rehearsal) (err error) {
	passages, err := r.Passages(p.Shape.Vocabulary, p.Shape.Context)
	if err != nil {
		return err
	}
	session, err := ort.Open(filepath.Join(r.Dir, graph.ModelFile), r.Options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, session.Close()) }()
	for _, ids := range passages {
		batch := []encoder.Sequence{{IDs: ids, Types: make([]int32, len(ids))}}
		if _, err := (encoder.Graph{Session: session, Shape: p.Shape}).Run(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

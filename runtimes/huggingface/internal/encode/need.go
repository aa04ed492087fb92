package encode

import (
	"cmp"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
)

// Need implements [pipeline.Pipeline]. An encoder keeps nothing between runs, so callers cost at most a full batch.
func (p *Pipeline) Need(l *pipeline.Loader) (runtimes.Need, error) {
	need := runtimes.Need{Context: p.limit(l, p.Shape.Context).tokens, Sequences: cmp.Or(l.Source.Settings.MaxSequences, 1)}
	batched := min(need.Sequences, max(BatcherOptions(l).BatchTokens/need.Context, 1))
	need.WorkingBytes = l.WorkingBytes(batched*need.Context, batched*p.Shape.Width)
	return need, nil
}

// Graphs implements [pipeline.Prebuilt].
func (p exportedEncoding) Graphs() []string { return []string{p.file} }

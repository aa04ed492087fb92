package generate

import (
	"cmp"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
)

// Need implements [pipeline.Pipeline].
func (p Pipeline) Need(l *pipeline.Loader) (runtimes.Need, error) {
	options := engineOptions(l)
	p.layOutCache(&options, l)
	options, err := sizeEngine(options, p.servedShape(l), l)
	if err != nil {
		return runtimes.Need{}, err
	}
	need := runtimes.Need{Context: cmp.Or(options.MaxSource, options.MaxContext), Sequences: cmp.Or(l.Source.Settings.MaxSequences, 1)}
	need.CacheBytes = options.CacheBytes(need.Sequences)
	need.SequenceBytes = options.CacheBytes(need.Sequences+1) - need.CacheBytes
	// A source is read whole, and a prompt in chunks beside the other sequences' tokens.
	runTokens := options.MaxSource + need.Sequences
	if options.MaxSource == 0 {
		runTokens += min(options.PrefillTokens, need.Sequences*options.MaxContext)
	}
	need.WorkingBytes = l.WorkingBytes(runTokens, max(need.Sequences, options.DraftTokens)*p.Shape.Vocabulary)
	return need, nil
}

// Graphs implements [pipeline.Prebuilt].
func (p exportedGeneration) Graphs() []string { return p.layout.Files() }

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
	need := runtimes.Need{Context: p.reported(options.MaxSource, options.MaxContext), Sequences: cmp.Or(l.Source.Settings.MaxSequences, 1)}
	need.CacheBytes = options.CacheBytes(need.Sequences)
	need.SequenceBytes = options.CacheBytes(need.Sequences+1) - need.CacheBytes
	// A source is read whole, and a prompt in chunks beside the other sequences' tokens.
	runTokens := options.MaxSource + need.Sequences
	if options.MaxSource == 0 {
		runTokens += min(options.PrefillTokens, need.Sequences*options.MaxContext)
	}
	need.WorkingBytes = l.WorkingBytes(runTokens, max(need.Sequences, options.DraftTokens)*p.Shape.Vocabulary)
	if state := p.Shape.State; state.Layers > 0 {
		// A layer's convolution has an input and an output, and on CUDA so has its copy of the rows' states.
		if need.WorkingBytes += 2 * 4 * int64(runTokens) * int64(state.Channels); !l.Target.Kernels {
			need.WorkingBytes += 2 * int64(need.Sequences) * options.StateBytes / int64(state.Layers)
		}
	}
	return need, nil
}

// Graphs implements [pipeline.Prebuilt].
func (p exportedGeneration) Graphs() []string { return p.layout.Files() }

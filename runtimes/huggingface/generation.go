package huggingface

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/arch"
	"github.com/ortserve/ortserve/runtimes/internal/decoder"
	"github.com/ortserve/ortserve/runtimes/internal/engine"
	"github.com/ortserve/ortserve/runtimes/internal/graph"
	v2 "github.com/ortserve/ortserve/v2"
)

const taskTextGeneration = "text-generation"

const (
	// Past this many sequences a step only gets slower.
	defaultSequencesCPU  = 64
	defaultSequencesCUDA = 256
	// typicalTokens is the length at which the default number of sequences fits.
	typicalTokens = 256
	// A chunk of prompt is long enough to keep the device busy, and no longer.
	prefillTokensCPU  = 256
	prefillTokensCUDA = 2048
	// minContext is the least that is worth loading a model for.
	minContext = 16
)

// generation is the pipeline of the models that generate text.
type generation struct{ *arch.Model }

func newGeneration(s *source, task string) (pipeline, error) {
	model, err := arch.Read(s.config)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", configFile, err)
	}
	if task != "" && task != taskTextGeneration {
		return nil, fmt.Errorf("this model cannot do the task %q; use %s", task, taskTextGeneration)
	}
	return generation{model}, nil
}

func (generation) variant() string { return "decoder" }

func (p generation) load(ctx context.Context, l *loader) (runtimes.Model, error) {
	defaults := l.source.generationDefaults()
	codec, err := codecs.NewGenerationCodec(codecs.GenerationConfig{
		ModelDefaults: defaults, Settings: l.settings.generation, Strict: l.settings.strict,
		VocabSize: p.Shape.Vocabulary, Limits: l.settings.Limits,
	})
	if err != nil {
		return nil, err
	}
	if unsupported := codec.UnsupportedDefaults(); len(unsupported) > 0 {
		l.logger.Warn("the model's generation defaults include some that are not supported and have no effect", "ignored", unsupported)
	}

	dir, err := l.graphDir(ctx)
	if err != nil {
		return nil, err
	}
	model, err := decoder.Open(filepath.Join(dir, graph.ModelFile), p.Shape, l.target.Float, l.sessionOptions())
	if err != nil {
		return nil, err
	}
	l.onClose(model.Close)
	options, err := sizeEngine(p.Shape, l)
	if err != nil {
		return nil, err
	}
	l.logger.Info("sized the engine", "max_context", options.MaxContext, "model_context", p.Shape.Context,
		"max_sequences", options.MaxSequences, "cache_per_token", humanize.IBytes(uint64(options.TokenBytes)))

	g := &generator{
		resources: l.resources, codec: codec, tokenizer: l.source.tokenizer, engine: engine.New(model, options), device: l.device,
		context: options.MaxContext, vocabulary: p.Shape.Vocabulary, startToken: l.source.startToken(defaults),
	}
	l.onClose(func() error { g.engine.Close(); return nil })
	return g, g.warmUp(ctx)
}

// sizeEngine takes the limits that were not set from the memory that is left.
func sizeEngine(shape graph.DecoderShape, l *loader) (engine.Options, error) {
	options := engine.Options{
		TokenBytes: decoder.TokenBytes(shape, l.target.Float), Budget: l.budget, MaxQueue: l.host.MaxQueue,
		MaxSequences: defaultSequencesCPU, PrefillTokens: prefillTokensCPU,
	}
	if l.device.CUDA {
		options.MaxSequences, options.PrefillTokens = defaultSequencesCUDA, prefillTokensCUDA
	}
	free := l.budget.Free()
	affordable := int(free / options.TokenBytes)
	options.MaxContext = min(shape.Context, cmp.Or(l.settings.MaxContext, max(affordable, minContext)))
	if options.MaxContext > affordable {
		return options, v2.Errorf(v2.Overloaded,
			"a context of %d tokens needs %s of cache, but the weights leave %s; lower --max-context or raise --max-memory",
			options.MaxContext, humanize.IBytes(uint64(options.TokenBytes)*uint64(options.MaxContext)), humanize.IBytes(uint64(free)))
	}
	options.MaxSequences = cmp.Or(l.settings.MaxSequences, min(options.MaxSequences, max(affordable/typicalTokens, 1)))
	return options, nil
}

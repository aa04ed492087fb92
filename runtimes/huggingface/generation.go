package huggingface

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/generate/decoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	v2 "github.com/ortserve/ortserve/v2"
)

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
type generation struct {
	*arch.Model
	// task is the codec's, and taskParameters are its entry in config.json's
	// task_specific_params.
	task           string
	taskParameters map[string]any
}

func newGeneration(s *source, model *arch.Model, task string) (_ generation, err error) {
	p := generation{Model: model, task: codecs.TaskTextGeneration}
	if model.Shape.SourceContext > 0 {
		p.task, p.taskParameters, err = chooseSeq2SeqTask(s.config, task)
	} else if task != "" && task != p.task {
		err = fmt.Errorf("this model cannot do the task %q; use %s", task, p.task)
	}
	return p, err
}

// chooseSeq2SeqTask takes a model that was tuned for one task to do that one.
func chooseSeq2SeqTask(config map[string]any, task string) (string, map[string]any, error) {
	byTask, _ := config["task_specific_params"].(map[string]any)
	tuned := slices.Sorted(maps.Keys(byTask))
	translates := func(task string) bool { return strings.HasPrefix(task, codecs.TaskTranslation) }
	if task == "" && len(tuned) == 1 && (tuned[0] == codecs.TaskSummarization || translates(tuned[0])) {
		task = tuned[0]
	}
	if first := slices.IndexFunc(tuned, translates); task == codecs.TaskTranslation && first >= 0 {
		task = tuned[first]
	}
	parameters, _ := byTask[task].(map[string]any)
	switch {
	case task == "" || task == codecs.TaskText2Text:
		return codecs.TaskText2Text, nil, nil
	case task == codecs.TaskSummarization:
		return task, parameters, nil
	case translates(task) && (parameters != nil || !slices.ContainsFunc(tuned, translates)):
		return codecs.TaskTranslation, parameters, nil
	default:
		tasks := slices.Compact(slices.Sorted(slices.Values(append(tuned, codecs.TaskText2Text, codecs.TaskSummarization, codecs.TaskTranslation))))
		return "", nil, fmt.Errorf("this model cannot do the task %q; use one of %s", task, strings.Join(tasks, ", "))
	}
}

func (generation) variant() string { return "decoder" }

func (p generation) load(ctx context.Context, l *loader) (runtimes.Model, error) {
	return p.serve(ctx, l, func(options *engine.Options) (engine.Model, error) {
		dir, err := l.graphDir(ctx)
		if err != nil {
			return nil, err
		}
		model, err := decoder.Open(dir, p.Shape, l.target.Float, l.sessionOptions())
		if err != nil {
			return nil, err
		}
		l.onClose(model.Close)
		options.TokenBytes = decoder.TokenBytes(p.Shape, l.target.Float)
		return model, nil
	})
}

// serve checks all that it can before it calls open, which may download the
// weights, and must set what a token costs.
func (p generation) serve(ctx context.Context, l *loader, open func(*engine.Options) (engine.Model, error)) (runtimes.Model, error) {
	defaults, err := l.source.generationDefaults(p.taskParameters)
	if err != nil {
		return nil, err
	}
	startToken, err := l.source.startToken(defaults, p.Shape.SourceContext > 0)
	if err != nil {
		return nil, err
	}
	// transformers cannot run an encoder-decoder whose defaults have no token ids, so the other files give both.
	if p.Shape.SourceContext > 0 && firstSet(defaults, "decoder_start_token_id", "bos_token_id", "eos_token_id") == nil {
		defaults["eos_token_id"] = l.source.spareEOS()
	}
	prefix, _ := cmp.Or(defaults["prefix"], l.source.config["prefix"]).(string)
	if _, isOff := l.settings.generation["prefix"]; prefix != "" && p.Shape.SourceContext == 0 && !isOff {
		return nil, v2.Errorf(v2.Invalid, "%s: prefix: only an encoder-decoder's is applied; "+
			"put it in the prompts, and set prefix to null in parameters.extra.generation", configFile)
	}
	codec, err := codecs.NewGenerationCodec(codecs.GenerationConfig{
		Task: p.task, ModelDefaults: defaults, SpareEOS: l.source.spareEOS(), Settings: l.settings.generation, Strict: l.settings.strict,
		VocabSize: p.Shape.Vocabulary, Limits: l.settings.Limits,
	})
	if err != nil {
		return nil, err
	}

	options := engine.Options{Budget: l.budget, MaxQueue: l.host.MaxQueue, MaxSequences: defaultSequencesCPU, PrefillTokens: prefillTokensCPU}
	options.Threads = l.threads()
	if l.device.CUDA {
		options.MaxSequences, options.PrefillTokens = defaultSequencesCUDA, prefillTokensCUDA
	}
	model, err := open(&options)
	if err != nil {
		return nil, err
	}
	shape := p.Shape
	if p.RelativePositions {
		shape.SourceContext = cmp.Or(l.settings.MaxContext, l.source.tokenizer.ModelMaxLength(), shape.SourceContext)
	}
	if options, err = sizeEngine(options, shape, l); err != nil {
		return nil, err
	}
	l.logger.Info("sized the engine", "max_context", cmp.Or(options.MaxSource, options.MaxContext), "model_context", cmp.Or(shape.SourceContext, shape.Context),
		"max_sequences", options.MaxSequences, "cache_per_token", humanize.IBytes(uint64(options.TokenBytes)))

	g := &generator{
		resources: l.resources, codec: codec, tokenizer: l.source.tokenizer, engine: engine.New(model, options), device: l.device,
		source: l.source.files.String(), maxTextBytes: l.settings.MaxTextBytes,
		task: p.task, prefix: prefix, limits: options, budget: l.budget, vocabulary: shape.Vocabulary, startToken: startToken,
	}
	g.chat = l.chatTemplates()
	g.constraints = newConstraints(g.tokenizer, g.vocabulary)
	// The warm-up has an engine of its own, so that no statistics count it.
	err = g.warmUp(ctx)
	g.engine.Close()
	g.engine = engine.New(model, options)
	l.onClose(func() error { g.engine.Close(); return nil })
	return g, err
}

// sizeEngine takes the limits that were not set from the memory that weights
// leave, however busy other models are at the moment.
func sizeEngine(options engine.Options, shape graph.DecoderShape, l *loader) (engine.Options, error) {
	free := options.Budget.Ceiling()
	affordable := int(free / options.TokenBytes)
	longest := cmp.Or(l.settings.MaxContext, max(affordable, minContext))
	if shape.SourceContext > 0 && l.settings.MaxContext == 0 {
		longest /= 2
	}
	options.MaxContext, options.MaxSource = min(shape.Context, longest), min(shape.SourceContext, longest)
	if tokens := options.MaxContext + options.MaxSource; tokens > affordable {
		return options, v2.Errorf(v2.Overloaded,
			"a context of %d tokens needs %s of cache, but the weights leave %s; lower --max-context or raise %s",
			options.MaxContext, humanize.IBytes(uint64(options.TokenBytes)*uint64(tokens)), humanize.IBytes(uint64(free)), l.budget.Flag())
	}
	// An idle model keeps its prompts, so they get only a small share.
	options.MaxTokens, options.PrefixTokens = affordable, min(l.settings.PrefixTokens, affordable/4)
	options.MaxSequences = cmp.Or(l.settings.MaxSequences, min(options.MaxSequences, max(affordable/typicalTokens, 1)))
	return options, nil
}

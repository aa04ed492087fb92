// Package generate is the pipeline of the models that generate text: from a
// prompt to the engine, and from its tokens back to text.
package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/lora"
	"github.com/ortserve/ortserve/runtimes/internal/generate/decoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/exported"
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
	// A step of up to so many tokens waits mostly for the weights, so drafts cost it little.
	draftTokensCPU  = 8
	draftTokensCUDA = 32
)

// Pipeline generates with a graph that we build.
type Pipeline struct {
	*arch.Model
	// task is our name for it, and taskParameters are its entry in config.json's
	// task_specific_params.
	task           string
	taskParameters map[string]any
}

// Choose builds the graph where it can, and otherwise takes an export.
func Choose(ctx context.Context, s *source.Model, task string) (pipeline.Pipeline, error) {
	if err := source.CheckListed(s.Spec.Files, source.GenerationConfigFile); err != nil {
		return nil, err
	}
	built, unbuilt := arch.Read(s.Config)
	hasEncoder := s.Config["is_encoder_decoder"] == true || unbuilt == nil && built.Shape.SourceContext > 0
	switch layout, err := exported.Find(s.Names, s.Settings.File, hasEncoder); {
	case errors.Is(err, exported.ErrNoExport) && unbuilt != nil:
		return nil, fmt.Errorf("%s: %w; a model that ortserve does not build can run from an ONNX export%s", source.ConfigFile, unbuilt, s.ExportHint())
	case errors.Is(err, exported.ErrNoExport), !s.TakesExport(ctx, unbuilt):
		return newPipeline(s, built, task)
	case err != nil:
		return nil, err
	default:
		p, err := newPipeline(s, describeExport(s, hasEncoder), task)
		return exportedGeneration{p, layout}, err
	}
}

func newPipeline(s *source.Model, model *arch.Model, task string) (_ Pipeline, err error) {
	p := Pipeline{Model: model, task: codecs.TaskTextGeneration}
	if model.Shape.SourceContext > 0 {
		p.task, p.taskParameters, err = chooseSeq2SeqTask(s.Config, task)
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

// Generates implements [pipeline.Pipeline].
func (Pipeline) Generates() bool { return true }

// Variant implements [pipeline.Pipeline].
func (Pipeline) Variant() string { return "decoder" }

// Load implements [pipeline.Pipeline].
func (p Pipeline) Load(ctx context.Context, l *pipeline.Loader) (runtimes.Model, error) {
	var dir string
	var model openDecoder
	g, err := p.serve(ctx, l, func(options *engine.Options) (_ engine.Model, err error) {
		if dir, err = l.GraphDir(ctx); err != nil {
			return nil, err
		}
		if model, err = p.open(ctx, dir, l); err != nil {
			return nil, err
		}
		l.OnClose(model.Close)
		p.layOutCache(options, l)
		return model, nil
	})
	if err != nil {
		return nil, err
	}
	if p.Shape.Adapts() {
		g.offerToAdapters(l, model, dir)
	}
	return g, nil
}

type openDecoder interface {
	engine.Model
	LoadAdapter(ctx context.Context, dir string, updates []lora.Update) (*decoder.Adapter, error)
	Close() error
}

func (p Pipeline) open(ctx context.Context, dir string, l *pipeline.Loader) (openDecoder, error) {
	if l.Device.CUDA {
		return decoder.OpenFast(ctx, dir, p.Shape, l.Target, l.SessionOptions(), l.FastPaths)
	}
	return decoder.Open(dir, p.Shape, l.Target, l.SessionOptions())
}

// newModel has yet to be given an engine.
func (p Pipeline) newModel(l *pipeline.Loader) (*Model, error) {
	defaults, err := generationDefaults(l.Source, p.taskParameters)
	if err != nil {
		return nil, err
	}
	startToken, err := findStartToken(l.Source, defaults, p.Shape.SourceContext > 0)
	if err != nil {
		return nil, err
	}
	// transformers cannot run an encoder-decoder whose defaults have no token ids, so the other files give both.
	if p.Shape.SourceContext > 0 && firstSet(defaults, "decoder_start_token_id", "bos_token_id", "eos_token_id") == nil {
		defaults["eos_token_id"] = spareEOS(l.Source)
	}
	prefix, _ := cmp.Or(defaults["prefix"], l.Source.Config["prefix"]).(string)
	if _, isOff := l.Source.Settings.Generation["prefix"]; prefix != "" && p.Shape.SourceContext == 0 && !isOff {
		return nil, v2.Errorf(v2.Invalid, "%s: prefix: only an encoder-decoder's is applied; "+
			"put it in the prompts, and set prefix to null in parameters.extra.generation", source.ConfigFile)
	}
	g := &Model{Base: l.Base(p.task), chat: l.Source.Chat, prefix: prefix, vocabulary: p.Shape.Vocabulary, startToken: startToken}
	config := l.Config(p.task)
	config.ModelDefaults, config.SpareEOS, config.VocabSize = defaults, spareEOS(l.Source), g.vocabulary
	if g.TextModel, err = resolve.Generation(g, config); err != nil {
		return nil, err
	}
	// A broken template does not keep the model from serving texts.
	if err := g.chat.Problem(); err != nil {
		l.Logger.Warn("chats with this model will fail", "error", err)
	}
	g.constraints, g.endings = newConstraints(g.Tokenizer, g.vocabulary), newEndings(g.Tokenizer, g.vocabulary)
	return g, nil
}

// serve checks all that it can before it calls open, which may download the
// weights, and must set the size of a block and what a token costs.
func (p Pipeline) serve(ctx context.Context, l *pipeline.Loader, open func(*engine.Options) (engine.Model, error)) (*Model, error) {
	g, err := p.newModel(l)
	if err != nil {
		return nil, err
	}
	options := engineOptions(l)
	model, err := open(&options)
	if err != nil {
		return nil, err
	}
	shape := p.servedShape(l)
	if options, err = sizeEngine(options, shape, l); err != nil {
		return nil, err
	}
	if _, replays := model.(engine.Accelerator); replays { // Every resize costs it its graphs.
		options.SteadyTokens = min(options.MaxSequences*typicalTokens, options.MaxTokens/8)
	}
	sizes := []any{
		"max_context", cmp.Or(options.MaxSource, options.MaxContext), "model_context", cmp.Or(shape.SourceContext, shape.Context),
		"max_sequences", options.MaxSequences, "cache_per_token", humanize.IBytes(uint64(options.TokenBytes)),
	}
	if options.StateBytes > 0 {
		sizes = append(sizes, "state_per_sequence", humanize.IBytes(uint64(options.StateBytes)))
	}
	l.Logger.Info("sized the engine", sizes...)

	g.Engine, g.Limits = engine.New(model, options), options
	// The warm-up has an engine of its own, so that no statistics count it.
	err = g.warmUp(ctx)
	g.Engine.Close()
	g.Engine = engine.New(model, options)
	l.OnClose(func() error { g.Engine.Close(); return nil })
	return g, err
}

// engineOptions are those that follow from the device and the settings alone.
func engineOptions(l *pipeline.Loader) engine.Options {
	options := engine.Options{Budget: l.Budget, MaxQueue: l.Host.MaxQueue, MaxSequences: defaultSequencesCPU, PrefillTokens: prefillTokensCPU}
	options.Threads, options.DraftTokens = l.Threads(), draftTokensCPU
	if l.Device.CUDA {
		options.MaxSequences, options.PrefillTokens, options.DraftTokens = defaultSequencesCUDA, prefillTokensCUDA, draftTokensCUDA
	}
	if l.Source.Settings.NoSpeculation {
		options.DraftTokens = 0
	}
	return options
}

func (p Pipeline) layOutCache(options *engine.Options, l *pipeline.Loader) {
	options.BlockSize, options.TokenBytes = decoder.BlockSize(p.Shape, l.Target), decoder.TokenBytes(p.Shape, l.Target)
	options.StateBytes = decoder.StateBytes(p.Shape, l.Target)
}

// servedShape gives a source whose positions have no limit the one that is set for it.
func (p Pipeline) servedShape(l *pipeline.Loader) graph.DecoderShape {
	shape := p.Shape
	if p.RelativePositions {
		shape.SourceContext = cmp.Or(l.Source.Settings.MaxContext, l.Source.Tokenizer.ModelMaxLength(), shape.SourceContext)
	}
	return shape
}

// sizeEngine takes the limits that were not set from the memory that weights
// leave, however busy other models are at the moment.
func sizeEngine(options engine.Options, shape graph.DecoderShape, l *pipeline.Loader) (engine.Options, error) {
	free := options.Budget.Ceiling()
	affordable := int(free/options.TokenBytes) / options.BlockSize * options.BlockSize
	longest := cmp.Or(l.Source.Settings.MaxContext, max(affordable, options.BlockSize))
	options.MaxTokens, options.MaxContext, options.MaxSource = affordable, min(shape.Context, longest), min(shape.SourceContext, longest)
	if shortened := options.Affordable(); l.Source.Settings.MaxContext == 0 && shortened.MaxContext > 0 {
		options = shortened
	}
	if tokens := options.ContextTokens(); tokens > affordable {
		return options, v2.Errorf(v2.Overloaded,
			"a context of %d tokens needs %s of cache, but the weights leave %s; lower --max-context or raise %s",
			options.MaxContext, humanize.IBytes(uint64(options.TokenBytes)*uint64(tokens)), humanize.IBytes(uint64(free)), l.Budget.Flag())
	}
	options.ShortContext = shape.ShortContext
	// An idle model keeps its prompts, so they get only a small share.
	options.PrefixTokens = min(l.Source.Settings.PrefixTokens, affordable/4)
	options.MaxSequences = cmp.Or(l.Source.Settings.MaxSequences, min(options.MaxSequences, max(affordable/(typicalTokens+options.StateTokens()), 1)))
	return options, nil
}

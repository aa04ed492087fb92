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

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/lora"
	"github.com/ortserve/ortserve/runtimes/internal/generate/decoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/exported"
	v2 "github.com/ortserve/ortserve/v2"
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
		dir, model, err = p.open(ctx, l, options)
		return model, err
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

// open converts the graph if need be, and lays the cache out for it.
func (p Pipeline) open(ctx context.Context, l *pipeline.Loader, options *engine.Options) (dir string, model openDecoder, err error) {
	if dir, err = l.GraphDir(ctx); err != nil {
		return "", nil, err
	}
	if l.Device.CUDA {
		model, err = decoder.OpenFast(ctx, dir, p.Shape, l.Target, l.SessionOptions(), l.FastPaths)
	} else {
		model, err = decoder.Open(dir, p.Shape, l.Target, l.SessionOptions())
	}
	if err != nil {
		return "", nil, err
	}
	l.OnClose(model.Close)
	p.layOutCache(options, l)
	return dir, model, nil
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
	g.Engine, g.Limits, err = p.start(ctx, l, model, options, g.firstRequest)
	return g, err
}

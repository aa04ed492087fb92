package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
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
	// A step of up to so many tokens waits mostly for the weights, so drafts cost it little.
	draftTokensCPU  = 8
	draftTokensCUDA = 32
)

// StartEngine is for a pipeline that makes its own requests. first warms the engine up.
func StartEngine(ctx context.Context, l *pipeline.Loader, built *arch.Model, first engine.Request) (*engine.Engine, engine.Options, error) {
	p, options := Pipeline{Model: built}, engineOptions(l)
	_, model, err := p.open(ctx, l, &options)
	if err != nil {
		return nil, options, err
	}
	return p.start(ctx, l, model, options, func(engine.Options) engine.Request { return first })
}

// start sizes an engine for an open model, and gives its limits.
func (p Pipeline) start(ctx context.Context, l *pipeline.Loader, model engine.Model, options engine.Options, first func(engine.Options) engine.Request) (*engine.Engine, engine.Options, error) {
	shape := p.servedShape(l)
	options, err := sizeEngine(options, shape, l)
	if err != nil {
		return nil, options, err
	}
	if _, replays := model.(engine.Accelerator); replays { // Every resize costs it its graphs.
		options.SteadyTokens = min(options.MaxSequences*(typicalTokens+min(shape.SourceFrames, shape.SourceContext)), options.MaxTokens/8)
	}
	sizes := []any{
		"max_context", p.reported(options.MaxSource, options.MaxContext), "model_context", p.reported(shape.SourceContext, shape.Context),
		"max_sequences", options.MaxSequences, "cache_per_token", humanize.IBytes(uint64(options.TokenBytes)),
	}
	if options.StateBytes > 0 {
		sizes = append(sizes, "state_per_sequence", humanize.IBytes(uint64(options.StateBytes)))
	}
	l.Logger.Info("sized the engine", sizes...)

	if err := warmUp(ctx, model, options, first(options)); err != nil {
		return nil, options, fmt.Errorf("warm up: %w", err)
	}
	started := engine.New(model, options)
	l.OnClose(func() error { started.Close(); return nil })
	return started, options, nil
}

// reported picks the length that a user can choose: that of the source, if it is a text.
func (p Pipeline) reported(source, generated int) int {
	if p.Shape.SourceFrames > 0 {
		return generated
	}
	return cmp.Or(source, generated)
}

// warmUp runs a prompt and a batched step, so that the first caller pays for no lazy set-up, and
// a graph that cannot run fails the load. It has an engine of its own, so that no statistics count it.
func warmUp(ctx context.Context, model engine.Model, options engine.Options, request engine.Request) error {
	e := engine.New(model, options)
	defer e.Close()
	job, err := e.Submit(ctx, []engine.Request{request, request})
	if err != nil {
		return err
	}
	defer job.Close()
	for err == nil {
		_, err = job.Next()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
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
	typical := typicalTokens + options.StateTokens()
	if shape.SourceFrames > 0 { // A spectrogram cannot be shorter.
		options.MaxSource, typical = shape.SourceContext, typical+shape.SourceContext
	} else if shortened := options.Affordable(); l.Source.Settings.MaxContext == 0 && shortened.MaxContext > 0 {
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
	options.MaxSequences = cmp.Or(l.Source.Settings.MaxSequences, min(options.MaxSequences, max(affordable/typical, 1)))
	return options, nil
}

// EngineError gives a kind to the engine's own errors, since it knows no protocol.
func EngineError(err error, limits engine.Options) error {
	switch _, crowded := errors.AsType[*engine.NoRoomError](err); {
	case crowded:
		return v2.Errorf(v2.Overloaded, "%w; shorten it, unload a model or raise %s", err, limits.Budget.Flag())
	case errors.Is(err, engine.ErrClosed):
		return v2.Errorf(v2.NotReady, "%w", err)
	case errors.Is(err, engine.ErrSlowReader):
		return v2.Errorf(v2.TimedOut, "%w", err)
	default:
		return err
	}
}

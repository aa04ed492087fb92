package huggingface

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/grammar"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	v2 "github.com/ortserve/ortserve/v2"
)

// generator is a loaded model that generates. Tokenizing, detokenizing and
// stop strings run on each caller's goroutine, and never hold up the batch.
type generator struct {
	*resources
	codec     *codecs.GenerationCodec
	tokenizer *tokenizer.Tokenizer
	chat      *chat.Templates
	engine    *engine.Engine
	device    ort.Device
	task      string
	source    string
	// prefix starts every source, for a task that has one.
	prefix     string
	limits     engine.Options
	budget     *memory.Budget
	vocabulary int
	startToken []int32

	maxTextBytes int64
	constraints  *grammar.Compiler
	// crowded is set on a copy whose limits other models have lowered.
	crowded bool
}

func (g *generator) Info() runtimes.Info {
	return runtimes.Info{
		Platform: "huggingface", Task: g.task, Device: g.device.String(),
		Inputs: g.codec.Inputs(), Outputs: g.codec.Outputs(),
	}
}

func (g *generator) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	return codecs.Infer(ctx, g, req)
}

func (g *generator) InferStream(ctx context.Context, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	return codecs.InferStream(ctx, g, req, send)
}

// Generate implements [codecs.Generator].
func (g *generator) Generate(ctx context.Context, call codecs.GenerateCall, emit func(codecs.Chunk) error) ([]codecs.Generation, error) {
	options, clock := call.Options, newTokenClock(ctx)
	queued := len(call.Texts)
	if options.NumBeams <= 1 { // One search gives all of a text's sequences.
		queued *= options.NumReturnSequences
	}
	if err := g.engine.CheckQueue(ctx, queued); err != nil {
		return nil, engineError(err)
	}
	ctx, end := context.WithCancel(ctx)
	defer end() // A constraint is held until then.
	requests, offsets, err := g.withinMemory().plan(ctx, call)
	if err != nil {
		return nil, err
	}
	meter := newReplyMeter(&options, call.Streams, g.limits.TokenBytes)
	if err := meter.reserve(ctx, requests); err != nil {
		return nil, err
	}
	job, err := g.engine.Submit(ctx, requests)
	if err != nil {
		return nil, engineError(err)
	}
	defer job.Close()

	generations := make([]codecs.Generation, len(call.Texts)*options.NumReturnSequences)
	writers := make([]*textWriter, len(generations))
	for {
		event, err := job.Next()
		if errors.Is(err, io.EOF) {
			return generations, meter.settle(ctx)
		} else if _, crowded := errors.AsType[*engine.NoRoomError](err); crowded {
			return nil, v2.Errorf(v2.Overloaded, "%w; shorten it, unload a model or raise %s", err, g.budget.Flag())
		} else if err != nil {
			return nil, engineError(err)
		}
		i := event.Output
		if writers[i] == nil {
			text := i / options.NumReturnSequences
			writers[i] = newTextWriter(g.tokenizer, &options, call.Texts[text], &requests[i/(len(generations)/len(requests))])
			writers[i].offsets = offsets[text]
		}
		echoed := len(writers[i].echo)
		chunk := writers[i].write(event)
		if err := meter.count(ctx, &chunk, echoed); err != nil {
			return nil, err
		}
		clock.tick(writers[i])
		if chunk.Finished != nil {
			job.Stop(i)
			generations[i], writers[i] = *chunk.Finished, nil
		}
		if emit != nil {
			if err := emit(chunk); err != nil {
				return nil, err
			}
		}
	}
}

// withinMemory is g with the limits that memory allows at the moment.
func (g *generator) withinMemory() *generator {
	now := *g
	now.limits = g.limits.Affordable()
	now.crowded = now.limits.MaxContext < g.limits.MaxContext || now.limits.MaxSource < g.limits.MaxSource
	return &now
}

// warmUp runs a prompt and a batched step, so that the first caller pays for no
// lazy set-up, and a graph that cannot run fails the load.
func (g *generator) warmUp(ctx context.Context) error {
	tokens := make([]int32, max(min(4, g.limits.MaxContext-2), 1))
	request := engine.Request{Prompt: tokens, Sampling: sample.Options{MaxNewTokens: min(2, g.limits.MaxContext-1)}}
	if g.limits.MaxSource > 0 {
		request.Prompt, request.Source = g.startToken, tokens
	}
	job, err := g.engine.Submit(ctx, []engine.Request{request, request})
	if err != nil {
		return fmt.Errorf("warm up: %w", err)
	}
	defer job.Close()
	for err == nil {
		_, err = job.Next()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return fmt.Errorf("warm up: %w", err)
}

func engineError(err error) error {
	switch {
	case errors.Is(err, grammar.ErrBusy):
		return v2.Errorf(v2.Overloaded, "%w", err)
	case errors.Is(err, engine.ErrClosed):
		return v2.Errorf(v2.NotReady, "%w", err)
	case errors.Is(err, sample.ErrNoToken), isConstraintError(err):
		return v2.Errorf(v2.Invalid, "%w", err)
	case errors.Is(err, engine.ErrSlowReader):
		return v2.Errorf(v2.TimedOut, "%w", err)
	default:
		return err
	}
}

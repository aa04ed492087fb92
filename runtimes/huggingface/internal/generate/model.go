package generate

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/grammar"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// Model is a loaded model that generates. Tokenizing, detokenizing and
// stop strings run on each caller's goroutine, and never hold up the batch.
type Model struct {
	pipeline.Base
	chat   *chat.Templates
	Engine *engine.Engine
	// prefix starts every source, for a task that has one.
	prefix     string
	Limits     engine.Options
	vocabulary int
	startToken []int32

	constraints *grammar.Compiler
	endings     *endings
	// shared is nil unless adapters may run in the engine's batch.
	shared *shared
	// adapter is set if the engine is another model's.
	adapter *engine.Adapter
	// crowded is set on a copy whose limits other models have lowered.
	crowded bool
}

// TextInfo implements [codecs.TextModel].
func (g *Model) TextInfo() codecs.TextInfo {
	info := g.Base.TextInfo()
	info.Chats = len(g.chat.Sources()) > 0
	limits := g.Limits.Affordable()
	info.MaxInputTokens = cmp.Or(limits.MaxSource, max(limits.MaxContext-1, 0))
	info.MaxTotalTokens = limits.MaxSource + limits.MaxContext
	info.MaxConcurrent = g.Limits.MaxSequences + g.Limits.MaxQueue
	return info
}

// Info implements [runtimes.Model].
func (g *Model) Info() runtimes.Info {
	info := g.Base.Info()
	info.SharesBase = g.adapter != nil
	return info
}

// Counts implements [runtimes.Counter]. The queue and the cache are counted once, by the engine's own model.
func (g *Model) Counts() runtimes.Counts {
	if g.adapter != nil {
		return runtimes.Counts{Rows: g.adapter.Sequences()}
	}
	counts := g.Engine.Counts()
	if g.shared != nil && g.shared.holders.Load() > 1 {
		counts.Adapters.Most = g.Limits.MaxSequences
	}
	return g.WithFastPaths(counts)
}

// batch is prompts that go to the engine together.
type batch struct {
	texts []string
	// ids, unless nil, are the prompts exactly, and texts only their spelling.
	ids     [][]int32
	options codecs.GenerateOptions
	// literals are a chat prompt's, for a batch whose one text is that prompt.
	literals []tokenizer.Span
	// reply is nil unless the one text is a chat's prompt.
	reply *reply
	// streams says that each chunk is sent to the caller as it is emitted.
	streams bool
	// onCut, unless nil, is told of each text that loses tokens, before any chunk.
	onCut func(text, tokens, kept int)
}

// writer gives NumReturnSequences generations for each text, text by text. Unless
// emit is nil it gets every chunk as it is made; its first error ends the batch.
type writer func(ctx context.Context, b batch, emit func(codecs.Chunk) error) ([]codecs.Generation, error)

// write is the [writer] that runs the engine.
func (g *Model) write(ctx context.Context, b batch, emit func(codecs.Chunk) error) ([]codecs.Generation, error) {
	options, clock := b.options, newTokenClock(ctx)
	queued := len(b.texts)
	if options.NumBeams <= 1 { // One search gives all of a text's sequences.
		queued *= options.NumReturnSequences
	}
	if err := g.Engine.CheckQueue(ctx, queued); err != nil {
		return nil, EngineError(err, g.Limits)
	}
	ctx, end := context.WithCancel(ctx)
	defer end() // A constraint is held until then.
	requests, offsets, err := g.withinMemory().plan(ctx, b)
	if err != nil {
		return nil, err
	}
	meter := newReplyMeter(&options, b.streams, g.Limits.TokenBytes)
	if err := meter.reserve(ctx, requests); err != nil {
		return nil, err
	}
	job, err := g.Engine.Submit(ctx, requests)
	if err != nil {
		return nil, EngineError(err, g.Limits)
	}
	defer job.Close()

	generations := make([]codecs.Generation, len(b.texts)*options.NumReturnSequences)
	writers := make([]*textWriter, len(generations))
	for {
		event, err := job.Next()
		if errors.Is(err, io.EOF) {
			return generations, meter.settle(ctx)
		} else if err != nil {
			return nil, EngineError(err, g.Limits)
		}
		i := event.Output
		if writers[i] == nil {
			text := i / options.NumReturnSequences
			writers[i] = newTextWriter(g.Tokenizer, &options, b.texts[text], &requests[i/(len(generations)/len(requests))])
			writers[i].offsets, writers[i].chat = offsets[text], b.reply.newFilter()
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
func (g *Model) withinMemory() *Model {
	now := *g
	now.Limits = g.Limits.Affordable()
	now.crowded = now.Limits.MaxContext < g.Limits.MaxContext || now.Limits.MaxSource < g.Limits.MaxSource
	return &now
}

// firstRequest warms the engine up.
func (g *Model) firstRequest(limits engine.Options) engine.Request {
	tokens := make([]int32, max(min(4, limits.MaxContext-2), 1))
	request := engine.Request{Prompt: tokens, Sampling: sample.Options{MaxNewTokens: min(2, limits.MaxContext-1)}}
	if limits.MaxSource > 0 {
		request.Prompt, request.Source = g.startToken, tokens
	}
	return request
}

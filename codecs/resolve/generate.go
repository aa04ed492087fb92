package resolve

import (
	"context"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// Generator is a pipeline that continues texts.
type Generator interface {
	Pipeline
	// Generate fills in result, which has its options and warnings already, with
	// the call's NumReturnSequences generations for each prompt. Unless it replaces
	// the result's NewParser, a chat's whole reply is content.
	// Unless emit is nil it gets every chunk as it is made, on the calling
	// goroutine; its first error ends the call.
	Generate(ctx context.Context, call GenerateCall, result *codecs.Result, emit func(codecs.Chunk) error) error
}

// GenerateCall is a validated request for generation.
type GenerateCall struct {
	// One of these three is set.
	Texts    []string
	TokenIDs [][]int32
	Chat     *codecs.Chat

	// Tools says which calls a chat's reply may make.
	Tools ToolRules
	// Options may ask for more sequences than the result's do, for the best to be kept.
	Options codecs.GenerateOptions
	// Shown, unless nil, stand for the prompts where a reply repeats them, since a
	// handler wrote those.
	Shown []string
}

func (g *generation) Respond(ctx context.Context, req *codecs.Request, emit func(*codecs.Result, codecs.Chunk) error) (*codecs.Result, error) {
	report := &params.Report{}
	call, result, err := g.resolve(req, report)
	if err != nil {
		return nil, report.Names.Word(err)
	}
	candidates := call.Options.NumReturnSequences
	var emitChunk func(codecs.Chunk) error
	if emit != nil {
		if candidates > result.Options.NumReturnSequences {
			return nil, codecs.Refuse("best_of", "%d cannot be streamed, since the best is known only at the end", candidates)
		}
		emitChunk = func(chunk codecs.Chunk) error { return emit(result, chunk) }
	}
	if err := g.Generate(ctx, call, result, emitChunk); err != nil {
		return nil, report.Names.Word(err)
	}
	if want := max(len(req.Inputs), 1) * candidates; len(result.Generations) != want {
		return nil, v2.Errorf(v2.Internal, "the model returned %d sequences instead of %d", len(result.Generations), want)
	}
	if candidates > result.Options.NumReturnSequences {
		keepBest(result, candidates)
	}
	return result, nil
}

// resolve gives the call, and the result as far as it is known.
func (g *generation) resolve(req *codecs.Request, report *params.Report) (call GenerateCall, _ *codecs.Result, _ error) {
	requested, apiDefaults, err := g.decode(req, report)
	if err != nil {
		return call, nil, err
	}
	defaults := g.defaultsFor(req, requested, apiDefaults)
	options, err := resolveOptions(requested, defaults, report)
	if err != nil {
		return call, nil, err
	}
	options.Details = options.Details || req.WantsTokens
	options.LengthIsDefault = options.LengthIsDefault || req.LengthYields
	if options.EchoOnly = req.EchoOnly; options.EchoOnly {
		options.NumBeams, options.Constraint = 0, codecs.Constraint{}
	}
	bestOf, err := resolveBestOf(&options, requested, defaults)
	if err != nil {
		return call, nil, err
	}
	if options.PromptOnly = req.PromptOnly; options.PromptOnly {
		options.NumReturnSequences, bestOf = 1, 1
	}
	if call.Options = options; bestOf > options.NumReturnSequences {
		call.Options.NumReturnSequences, call.Options.Details = bestOf, true
	}
	if req.Messages != nil {
		err = resolveChat(&call, req, requested, overlay(defaults, requested))
	} else {
		err = g.resolvePrompts(&call, req, requested, report)
	}
	if call.Options.Private = req.Hooked; err == nil && req.Original != nil {
		err = hidePrompts(&call, req)
	}
	return call, &codecs.Result{
		Options: options, HasTools: len(call.Tools.Callable) > 0, Ignored: report.Ignored(), Warnings: report.Warnings(),
		NewParser: func(codecs.ParseOptions) codecs.Parser { return allContent{} },
	}, err
}

type allContent struct{}

func (allContent) Parse(piece string, _ bool) []codecs.Delta { return []codecs.Delta{{Text: piece}} }

func (g *generation) resolvePrompts(call *GenerateCall, req *codecs.Request, requested params.Values, report *params.Report) error {
	for _, p := range params.Chat {
		if requested.Has(p.Name) {
			report.Warn("%s had no effect: it applies to messages, and this request has texts", codecs.Field(p.Name))
		}
	}
	for _, part := range req.Inputs {
		if item, isJSON := part.(codecs.JSON); isJSON && params.IsChat(item.Value) {
			return codecs.Refuse("inputs", "this is a chat; send it as messages, to /v1/chat/completions")
		}
	}
	pairs, ids, err := g.inputs(req)
	if call.TokenIDs = ids; ids == nil {
		call.Texts = convertAll(pairs, first)
	}
	return err
}

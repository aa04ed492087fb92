package codecs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// Respond is [TextModel]'s, for a model that generates with g.
func (c *GenerationCodec) Respond(ctx context.Context, g Generator, req *Request, emit func(*Result, Chunk) error) (*Result, error) {
	result, err := c.respond(ctx, g, req, emit)
	return result, respell(err, req, c.scope)
}

func (c *GenerationCodec) respond(ctx context.Context, g Generator, req *Request, emit func(*Result, Chunk) error) (*Result, error) {
	result, bestOf, err := c.resolve(req)
	if err != nil {
		return nil, err
	}
	call := GenerateCall{TokenIDs: req.TokenIDs, Options: result.Options, Streams: emit != nil}
	model := g
	if call.Texts, g, err = c.prompts(ctx, g, req, result.chat); err != nil {
		return nil, err
	}
	if result.Prompts = call.Texts; result.chat != nil {
		call.Options.Literals = result.chat.literals
	}
	if req.SentInputs != nil {
		// Otherwise the time that a guess takes would tell whether a handler had written the same.
		call.Options.CacheSalt = fmt.Sprintf("%t %s", req.isRewritten(), call.Options.CacheSalt)
	}
	if g, err = result.hidePrompts(ctx, g, model, req); err != nil {
		return nil, err
	}
	// A reply that is held to a form has it from its first token.
	if chat := result.chat; chat != nil && !chat.required && call.Options.Constraint.IsZero() {
		result.StartsInReasoning = opensReasoning(call.Texts[0], chat.Chat)
	}
	if call.Options.Truncate {
		call.OnCut = result.warnOfCut
	}
	if bestOf > call.Options.NumReturnSequences {
		if emit != nil {
			return nil, v2.Errorf(v2.Invalid, "best_of: %d cannot be streamed, since the best is known only at the end", bestOf)
		}
		call.Options.NumReturnSequences, call.Options.Details = bestOf, true
	}
	if err := result.chargeEcho(ctx, call.Options.NumReturnSequences); err != nil {
		return nil, err
	}
	var emitChunk func(Chunk) error
	if emit != nil {
		emitChunk = func(chunk Chunk) error { return emit(result, chunk) }
	}
	if result.Generations, err = g.Generate(ctx, call, emitChunk); err != nil {
		return nil, err
	}
	if want := len(call.Texts) * call.Options.NumReturnSequences; len(result.Generations) != want {
		return nil, v2.Errorf(v2.Internal, "the model returned %d sequences instead of %d", len(result.Generations), want)
	}
	if bestOf > result.Options.NumReturnSequences {
		result.keepBest(bestOf)
	}
	return result, nil
}

// resolve validates a request's parameters and applies the defaults.
func (c *GenerationCodec) resolve(req *Request) (_ *Result, bestOf int, _ error) {
	requested, apiDefaults, report, err := decodeRequest(c.scope, req, c.strict)
	if err != nil {
		return nil, 0, err
	}
	defaults := c.defaultsFor(req, requested, apiDefaults)
	options, err := resolveOptions(requested, defaults, report)
	if err != nil {
		return nil, 0, err
	}
	options.Details = options.Details || req.wantsTokens
	if options.EchoOnly = req.EchoOnly; options.EchoOnly {
		options.NumBeams, options.Constraint = 0, Constraint{}
	}

	bestOf = cmp.Or(params.ValueOf[int](requested, "best_of"), params.ValueOf[int](defaults, "best_of"))
	switch n := options.NumReturnSequences; {
	case !requested.Has("best_of") && (!options.DoSample || options.NumBeams > 1):
		bestOf = 0
	case bestOf > 1 && options.NumBeams > 1:
		return nil, 0, v2.Errorf(v2.Invalid, "best_of: %d cannot be combined with num_beams; set one of them to 1", bestOf)
	case bestOf > 1 && !options.DoSample && options.Temperature > 0:
		return nil, 0, v2.Errorf(v2.Invalid, "best_of: %d needs sampling; set do_sample to true and a temperature above 0", bestOf)
	case requested.Has("best_of") && bestOf > 1 && bestOf < n:
		return nil, 0, v2.Errorf(v2.Invalid, "num_return_sequences: %d exceeds best_of, which is %d", n, bestOf)
	}
	chat, err := resolveChat(req, requested, overlay(defaults, requested), report)
	if err != nil {
		return nil, 0, err
	}
	result := newResult(c.task, report, req, c.scope)
	result.Options, result.chat = options, chat
	return result, bestOf, nil
}

// prompts also gives the generator to run them on, which for a chat may wrap g.
func (c *GenerationCodec) prompts(ctx context.Context, g Generator, req *Request, chat *chatCall) ([]string, Generator, error) {
	switch {
	case req.TokenIDs != nil && (chat != nil || len(req.Inputs) > 0):
		return nil, nil, v2.Errorf(v2.Invalid, "the request has both token ids and texts: send one or the other")
	case req.TokenIDs != nil:
		texts, err := c.detokenize(ctx, g, req.TokenIDs)
		return texts, g, err
	case chat != nil:
		return chat.prepare(ctx, g)
	case slices.ContainsFunc(req.Inputs, isChat):
		return nil, nil, v2.Errorf(v2.Invalid, "inputs: this is a chat; send it as messages, to /v1/chat/completions")
	}
	pairs, err := textInputs{}.pairsOf(req, c.scope)
	return convertAll(pairs, func(p Pair) string { return p.First }), g, err
}

// maxSpelledBytes bounds the text of a request's token ids, which may be far longer than they are.
const maxSpelledBytes = 16 << 20

func (c *GenerationCodec) detokenize(ctx context.Context, g Generator, prompts [][]int32) ([]string, error) {
	detokenizer, ok := g.(Detokenizer)
	if !ok {
		return nil, v2.Errorf(v2.Invalid, "inputs: this model does not take token ids; send text")
	}
	if err := checkTextCount(c.scope, len(prompts), "inputs"); err != nil {
		return nil, err
	}
	texts, size := make([]string, len(prompts)), 0
	for i, ids := range prompts {
		if len(ids) == 0 {
			return nil, v2.Errorf(v2.Invalid, "inputs: element %d has no token ids", i)
		}
		var err error
		if texts[i], err = detokenizer.Detokenize(ctx, ids); err != nil {
			return nil, v2.Errorf(v2.Invalid, "inputs: element %d: %w", i, err)
		}
		if size += len(texts[i]); size > maxSpelledBytes {
			return nil, v2.Errorf(v2.TooLarge, "the token ids spell more than %d bytes of text; split the request", maxSpelledBytes)
		}
	}
	return texts, nil
}

// pairsOf validates a request's inputs. A lone text is a pair's first.
func (t textInputs) pairsOf(req *Request, s *params.Scope) ([]Pair, error) {
	if err := checkTextCount(s, len(req.Inputs), "inputs"); err != nil {
		return nil, err
	}
	pairs, err := t.readItems(req.Inputs)
	if err != nil && req.SentInputs != nil {
		// The error quotes the item, so it may be only of one that the caller sent.
		_, err = t.readItems(req.SentInputs)
		err = cmp.Or(err, errors.New("the model's handler made an input that is not a text, or a pair of the kind that the task reads"))
	}
	if err != nil {
		return nil, v2.Errorf(v2.Invalid, "inputs: %w", err)
	}
	return pairs, checkTextCount(s, len(pairs), "inputs")
}

// keepBest ranks each input's candidates by their mean log-probability.
func (r *Result) keepBest(candidates int) {
	all, n := r.Generations, r.Options.NumReturnSequences
	r.Generations = nil
	for group := range slices.Chunk(all, candidates) {
		slices.SortStableFunc(group, func(a, b Generation) int { return cmp.Compare(meanLogprob(b), meanLogprob(a)) })
		r.Generations, r.RunnersUp = append(r.Generations, group[:n]...), append(r.RunnersUp, group[n:])
	}
}

func meanLogprob(g Generation) float32 {
	var sum float64
	for _, token := range g.Tokens {
		sum += float64(token.Logprob)
	}
	return float32(sum / float64(max(1, len(g.Tokens))))
}

package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// plan tokenizes a batch's texts and makes one request for each sequence, or for
// each beam search. If the prompts' details are wanted, it places their tokens.
func (g *Model) plan(ctx context.Context, b batch) (_ []engine.Request, offsets [][]int, _ error) {
	o := b.options
	badWords, err := g.tokenizeBadWords(o.BadTexts)
	if err != nil {
		return nil, nil, err
	}
	request := engine.Request{Logprobs: o.Details, TopTokens: o.TopTokens, ScorePrompt: o.PromptDetails, Private: o.Private}
	request.Sampling = sample.Options{Decoding: o.Decoding, Allowed: sample.Set(o.AllowedTokens), BadNewWords: badWords}
	request.Owner, request.Adapter = engine.Owner{Caller: runtimes.Caller(ctx), Salt: o.CacheSalt, IsStep: runtimes.IsStep(ctx)}, g.adapter
	if o.MaxTime > 0 {
		request.Deadline = time.Now().Add(o.MaxTime)
	}
	streams := o.NumReturnSequences
	if o.NumBeams > 1 {
		if o.TopTokens > 0 {
			return nil, nil, codecs.Invalid("a beam search cannot list each token's rivals; set num_beams to 1 or ask for none")
		}
		streams, request.Results = 1, o.NumReturnSequences
	}
	requests := make([]engine.Request, 0, len(b.texts)*streams)
	offsets = make([][]int, len(b.texts))
	for i, text := range b.texts {
		if err := ctx.Err(); err != nil {
			return nil, nil, err
		}
		var ids []int32
		if b.ids != nil {
			ids = b.ids[i]
		}
		var tokens int
		if err = g.asOverflow(g.CheckTextSize(text)); err == nil {
			tokens, err = g.setPrompt(&request, text, ids, &o, b.literals)
			err = g.blameMemory(err)
		}
		if err == nil && o.PromptDetails && request.Source == nil {
			offsets[i], err = promptOffsets(g.Tokenizer, text, ids, request.Prompt, &o, b.literals...)
		}
		if err != nil {
			if len(b.texts) > 1 {
				err = codecs.Invalid("text %d: %w", i, err)
			}
			return nil, nil, codecs.Invalid("%w", err)
		}
		if kept := cmp.Or(len(request.Source), len(request.Prompt)); kept < tokens && b.onCut != nil {
			b.onCut(i, tokens, kept)
		}
		if o.NumBeams > 1 {
			request.Sampling.StopsBeam = beamStopper(g.Tokenizer, &o)
		}
		// Every text draws on the same streams, so its place in a call is of no account.
		for stream := range streams {
			request.Sampling.Stream = uint64(stream)
			requests = append(requests, request)
		}
	}
	return requests, offsets, g.constrainBatch(ctx, requests, b.reply, &o)
}

// setPrompt tokenizes text, unless the caller sent its ids. It returns how many
// tokens there were before any were cut.
func (g *Model) setPrompt(request *engine.Request, text string, ids []int32, o *codecs.GenerateOptions, literals []tokenizer.Span) (tokens int, err error) {
	if g.Limits.MaxContext == 0 {
		return 0, tooLong(0, "the models that are loaded leave this one no room for a prompt")
	}
	// Where the prompt is not the caller's own, its length would explain nothing.
	if (g.Limits.MaxSource > 0 || o.Truncate) && o.MaxNewTokens >= g.Limits.MaxContext && !o.LengthIsDefault {
		return 0, tooLong(g.Limits.MaxContext, "%w",
			codecs.Refuse("max_new_tokens", "%d exceeds the model's limit of %d (--max-context)", o.MaxNewTokens, g.Limits.MaxContext-1))
	}
	if ids == nil {
		if ids, err = g.promptIDs(text, o, literals); err != nil {
			return 0, err
		}
	}
	if g.Limits.MaxSource > 0 {
		request.Prompt = g.startToken
		request.Source, err = g.sourceTokens(ids, o)
		request.Sampling.Source = request.Source
	} else {
		request.Prompt, err = g.promptTokens(ids, o)
		request.Sampling.Source = request.Prompt
	}
	if err != nil {
		return 0, err
	}
	for _, id := range slices.Concat(request.Source, request.Prompt) {
		if id < 0 || int(id) >= g.vocabulary {
			return 0, fmt.Errorf("the prompt's token %q (id %d) is in the tokenizer but not among the model's %d embeddings; leave it out",
				g.Tokenizer.Token(id), id, g.vocabulary)
		}
	}
	if o.EchoOnly {
		if len(request.Prompt) > g.Limits.MaxContext {
			err = tooLong(g.Limits.MaxContext, "the prompt's %d tokens exceed the context of %d (--max-context); shorten it or %s",
				len(request.Prompt), g.Limits.MaxContext, truncateAdvice(o))
		}
		return len(ids), err
	}
	request.Sampling.MinNewTokens = minNewTokens(o, len(request.Prompt))
	if request.Sampling.MaxNewTokens, err = maxNewTokens(o, len(request.Prompt), g.Limits.MaxContext); err != nil {
		return 0, err
	}
	// Beams that would run to the context's end settle for what the cache holds.
	for isOpenEnded(o) && o.NumBeams > 1 && !g.Limits.CanHold(request) && request.Sampling.MaxNewTokens > codecs.DefaultNewTokens {
		request.Sampling.MaxNewTokens = max(request.Sampling.MaxNewTokens/2, codecs.DefaultNewTokens)
	}
	if beams := o.NumBeams; beams > 1 && !g.Limits.CanHold(request) {
		return 0, codecs.Refuse("num_beams", "%d beams of this length do not fit among %d sequences (--max-sequences) "+
			"and %d tokens of cache (%s)", beams, g.Limits.MaxSequences, g.Limits.MaxTokens, g.Limits.Budget.Flag())
	}
	return len(ids), nil
}

func (g *Model) promptIDs(text string, o *codecs.GenerateOptions, literals []tokenizer.Span) ([]int32, error) {
	var prefix string
	if g.Limits.MaxSource > 0 {
		prefix = g.prefix
	}
	return g.Tokenizer.IDs(prefix+text, !o.NoSpecialTokens, literalsAfter(prefix, literals)...)
}

func (g *Model) promptTokens(prompt []int32, o *codecs.GenerateOptions) ([]int32, error) {
	switch {
	case len(prompt) == 0 && g.startToken == nil:
		return nil, errors.New("the prompt is empty, and this model has no start token to continue from")
	case len(prompt) == 0:
		return g.startToken, nil
	case o.Truncate && o.TruncateSide == "right":
		return prompt[:min(len(prompt), truncationLimit(o, g.Limits.MaxContext))], nil
	case o.Truncate:
		return g.keepEnd(prompt, truncationLimit(o, g.Limits.MaxContext)), nil
	default:
		return prompt, nil
	}
}

// sourceTokens keeps the start of a text that it cuts, unless told otherwise, and its end token.
func (g *Model) sourceTokens(source []int32, o *codecs.GenerateOptions) ([]int32, error) {
	if limit := cmp.Or(o.TruncateTo, g.Limits.MaxSource); o.Truncate && o.TruncateSide == "left" {
		source = g.keepEnd(source, limit)
	} else if o.Truncate && len(source) > limit {
		last := source[len(source)-1]
		if source = slices.Clone(source[:limit]); g.Tokenizer.IsSpecial(last) {
			source[limit-1] = last
		}
	}
	switch {
	case len(source) == 0:
		return nil, errors.New("the text is empty")
	case len(source) > g.Limits.MaxSource:
		return nil, tooLong(g.Limits.MaxSource, "the text's %d tokens exceed the model's limit of %d (--max-context); shorten it or %s",
			len(source), g.Limits.MaxSource, truncateAdvice(o))
	default:
		return source, nil
	}
}

// keepEnd cuts a prompt from the front, but keeps its start token.
func (g *Model) keepEnd(prompt []int32, limit int) []int32 {
	if len(prompt) <= limit {
		return prompt
	}
	kept := slices.Clone(prompt[len(prompt)-limit:])
	if bos, found := g.Tokenizer.BOS(); found && prompt[0] == bos && limit > 1 {
		kept[0] = bos
	}
	return kept
}

// truncationLimit leaves room for the new tokens. A length that the caller did
// not ask for takes at most half of the context.
func truncationLimit(o *codecs.GenerateOptions, context int) int {
	switch {
	case o.TruncateTo > 0:
		return o.TruncateTo
	case o.EchoOnly:
		return context
	case o.MaxNewTokens > 0 && !o.LengthIsDefault:
		return max(context-o.MaxNewTokens, 1)
	case o.MaxLength > 0 && !o.LengthIsDefault:
		return max(min(o.MaxLength, context)-1, 1)
	default:
		return context - max(min(cmp.Or(o.MaxNewTokens, codecs.DefaultNewTokens), context/2), 1)
	}
}

func tooLong(limit int, format string, args ...any) error {
	return &codecs.ContextError{Limit: limit, Cause: codecs.Invalid(format, args...)}
}

// asOverflow has clients shorten a text that has too many bytes, as they do one
// that has too many tokens.
func (g *Model) asOverflow(tooLarge error) error {
	if tooLarge == nil {
		return nil
	}
	return tooLong(cmp.Or(g.Limits.MaxSource, g.Limits.MaxContext), "%w", tooLarge)
}

// blameMemory says so if it is memory that sets the length which err exceeds.
func (g *Model) blameMemory(err error) error {
	long, isLong := errors.AsType[*codecs.ContextError](err)
	if !isLong || !g.Limits.FillsMemory() {
		return err
	}
	long.Crowded = g.crowded
	return codecs.Invalid("%w; memory holds no longer context, unless you unload a model or raise %s", err, g.Limits.Budget.Flag())
}

func truncateAdvice(o *codecs.GenerateOptions) string {
	if o.TruncateTo > 0 {
		return fmt.Sprintf("set truncate to true or below %d", o.TruncateTo)
	}
	return "set truncate"
}

// minNewTokens lets min_new_tokens replace min_length, as transformers does.
func minNewTokens(o *codecs.GenerateOptions, prompt int) int {
	return cmp.Or(o.MinNewTokens, max(o.MinLength-prompt, 0))
}

// isOpenEnded is true of a text that has a form to complete, and no length.
func isOpenEnded(o *codecs.GenerateOptions) bool {
	return !o.Constraint.IsZero() && o.MaxNewTokens == 0 && o.MaxLength == 0
}

// maxNewTokens refuses a length that was asked for and cannot be had. Any other
// bends to a requested minimum and to the context.
func maxNewTokens(o *codecs.GenerateOptions, prompt, context int) (int, error) {
	const length = codecs.Field("max_new_tokens")
	shorten := "shorten the prompt or " + truncateAdvice(o)
	room, least := context-prompt, minNewTokens(o, prompt)
	if room < 1 && (o.MaxNewTokens == 0 || o.LengthIsDefault) {
		return 0, tooLong(context, "the prompt's %d tokens leave no room in the context of %d (--max-context); %s", prompt, context, shorten)
	}
	switch {
	case o.LengthIsDefault || (o.MaxNewTokens == 0 && o.MaxLength == 0):
		wanted := cmp.Or(o.MaxNewTokens, max(o.MaxLength-prompt, 0))
		if wanted > 0 && o.MinimumIsDefault {
			return min(wanted, room), nil
		}
		if least > room {
			return 0, tooLong(context, "the prompt's %d tokens and a minimum of %d new ones exceed the context of %d (--max-context); "+
				"lower the minimum, %s", prompt, least, context, shorten)
		}
		if isOpenEnded(o) {
			return room, nil
		}
		return min(max(cmp.Or(wanted, codecs.DefaultNewTokens), least), room), nil
	case o.MaxNewTokens > 0:
		if o.MaxNewTokens > room {
			return 0, tooLong(context, "the prompt's %d tokens and %s %d exceed the context of %d (--max-context); lower %s, %s",
				prompt, length, o.MaxNewTokens, context, length, shorten)
		}
		return o.MaxNewTokens, nil
	case o.MaxLength > context:
		return 0, tooLong(context, "%w", codecs.Refuse("max_length", "%d exceeds the context of %d (--max-context)", o.MaxLength, context))
	case o.MaxLength <= prompt:
		return 0, codecs.Refuse("max_length", "%d counts the prompt, which has %d tokens already; raise it or use %s", o.MaxLength, prompt, length)
	default:
		return o.MaxLength - prompt, nil
	}
}

// tokenizeBadWords gives each word's tokens at the start of a text, and after a space.
func (g *Model) tokenizeBadWords(words []string) (runs [][]int32, _ error) {
	for _, word := range words {
		word = strings.TrimLeftFunc(word, unicode.IsSpace)
		for _, text := range []string{word, " " + word} {
			ids, err := g.Tokenizer.IDs(text, false)
			if err != nil {
				return nil, codecs.Refuse("bad_words", "%w", err)
			}
			if len(ids) > 0 && (len(runs) == 0 || !slices.Equal(ids, runs[len(runs)-1])) {
				runs = append(runs, ids)
			}
		}
	}
	return runs, nil
}

package huggingface

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/engine"
	"github.com/ortserve/ortserve/runtimes/internal/sample"
	v2 "github.com/ortserve/ortserve/v2"
)

// plan tokenizes a call's texts and makes one request for each sequence.
func (g *generator) plan(ctx context.Context, call codecs.GenerateCall) ([]engine.Request, error) {
	o := call.Options
	request := engine.Request{
		Logprobs: o.Details,
		Sampling: sample.Options{
			DoSample: o.DoSample, Temperature: o.Temperature, TopK: o.TopK, TopP: o.TopP, MinP: o.MinP, TypicalP: o.TypicalP,
			RepetitionPenalty: o.RepetitionPenalty, FrequencyPenalty: o.FrequencyPenalty, PresencePenalty: o.PresencePenalty,
			NoRepeatNgramSize: o.NoRepeatNgramSize, EOS: o.EOSTokenIDs, Seed: o.Seed,
		},
	}
	if o.MaxTime > 0 {
		request.Deadline = time.Now().Add(o.MaxTime)
	}
	requests := make([]engine.Request, 0, len(call.Texts)*o.NumReturnSequences)
	for i, text := range call.Texts {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := g.setPrompt(&request, text, &o); err != nil {
			if len(call.Texts) > 1 {
				err = fmt.Errorf("text %d: %w", i, err)
			}
			return nil, v2.Errorf(v2.Invalid, "%w", err)
		}
		// Every text draws on the same streams, so its place in a call is of no account.
		for stream := range o.NumReturnSequences {
			request.Sampling.Stream = uint64(stream)
			requests = append(requests, request)
		}
	}
	return requests, nil
}

func (g *generator) setPrompt(request *engine.Request, text string, o *codecs.GenerateOptions) (err error) {
	prompt := g.tokenizer.IDs(text, true)
	if len(prompt) == 0 {
		if prompt = g.startToken; prompt == nil {
			return errors.New("the prompt is empty, and this model has no start token to continue from")
		}
	}
	if o.Truncate {
		prompt = g.keepEnd(prompt, truncationLimit(o, g.context))
	}
	if i := slices.IndexFunc(prompt, func(id int32) bool { return id < 0 || int(id) >= g.vocabulary }); i >= 0 {
		return fmt.Errorf("the prompt's token %q (id %d) is in the tokenizer but not among the model's %d embeddings; leave it out",
			g.tokenizer.Token(prompt[i]), prompt[i], g.vocabulary)
	}
	request.Prompt = prompt
	request.Sampling.MinNewTokens = minNewTokens(o, len(prompt))
	request.MaxNewTokens, err = maxNewTokens(o, len(prompt), g.context)
	return err
}

// keepEnd cuts a prompt from the front, but keeps its start token.
func (g *generator) keepEnd(prompt []int32, limit int) []int32 {
	if len(prompt) <= limit {
		return prompt
	}
	kept := slices.Clone(prompt[len(prompt)-limit:])
	if bos, found := g.tokenizer.BOS(); found && prompt[0] == bos && limit > 1 {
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
	case o.MaxNewTokens > 0 && !o.LengthIsDefault:
		return max(context-o.MaxNewTokens, 1)
	case o.MaxLength > 0 && !o.LengthIsDefault:
		return max(min(o.MaxLength, context)-1, 1)
	default:
		return context - max(min(cmp.Or(o.MaxNewTokens, codecs.DefaultNewTokens), context/2), 1)
	}
}

// minNewTokens lets min_new_tokens replace min_length, as transformers does.
func minNewTokens(o *codecs.GenerateOptions, prompt int) int {
	return cmp.Or(o.MinNewTokens, max(o.MinLength-prompt, 0))
}

// maxNewTokens refuses a length that was asked for and cannot be had. Any other
// bends to the minimum and to the context.
func maxNewTokens(o *codecs.GenerateOptions, prompt, context int) (int, error) {
	const shorten = "shorten the prompt or set truncate"
	room, least := context-prompt, minNewTokens(o, prompt)
	if room < 1 && (o.MaxNewTokens == 0 || o.LengthIsDefault) {
		return 0, fmt.Errorf("the prompt's %d tokens leave no room in the context of %d (--max-context); %s", prompt, context, shorten)
	}
	switch {
	case o.LengthIsDefault || (o.MaxNewTokens == 0 && o.MaxLength == 0):
		if least > room {
			return 0, fmt.Errorf("the prompt's %d tokens and a minimum of %d new ones exceed the context of %d (--max-context); "+
				"lower the minimum, %s", prompt, least, context, shorten)
		}
		wanted := cmp.Or(o.MaxNewTokens, max(o.MaxLength-prompt, 0), codecs.DefaultNewTokens)
		return min(max(wanted, least), room), nil
	case o.MaxNewTokens > 0:
		if o.MaxNewTokens > room {
			return 0, fmt.Errorf("the prompt's %d tokens and max_new_tokens %d exceed the context of %d (--max-context); "+
				"lower max_new_tokens, %s", prompt, o.MaxNewTokens, context, shorten)
		}
		return o.MaxNewTokens, nil
	case o.MaxLength > context:
		return 0, fmt.Errorf("max_length: %d exceeds the context of %d (--max-context)", o.MaxLength, context)
	case o.MaxLength <= prompt:
		return 0, fmt.Errorf("max_length: %d counts the prompt, which has %d tokens already; raise it or use max_new_tokens", o.MaxLength, prompt)
	default:
		return o.MaxLength - prompt, nil
	}
}

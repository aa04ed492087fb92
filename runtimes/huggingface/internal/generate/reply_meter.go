package generate

import (
	"cmp"
	"context"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	// sequenceCost is a sequence's place in the queue and in the reply.
	sequenceCost = 2 << 10
	// streamedTokenCost is for a token or rival that is kept, but whose JSON is not.
	streamedTokenCost = 128
	// usualToken stands for a token that is not known yet. Most are shorter.
	usualToken = " letter"
	// expectedTokens are paid for in advance by a reply that may overdraw.
	// A whole context for each chat would leave room for few of them.
	expectedTokens = 512
	// A token may overdraw a sixteenth of what it takes in the KV cache, or
	// enough for its text.
	overdraftShare, leastOverdraft = 16, 64
)

// replyMeter charges a generation's reply to the requests' memory, for its
// worst case, before the work starts.
//
// A lone sequence of no stated length pays for less, and may overdraw the rest.
// It holds KV cache for each token until it ends, so the cache bounds what all
// such replies can overdraw together.
type replyMeter struct {
	options *codecs.GenerateOptions
	// tokenCost is for a generated token or its rival, beside its text.
	tokenCost      int64
	charged, spent int64
	// assured is what can be spent with no risk of a refusal. Each token adds overdraft to it.
	assured, overdraft int64
}

func newReplyMeter(options *codecs.GenerateOptions, streams bool, cachedTokenBytes int64) *replyMeter {
	m := &replyMeter{options: options, tokenCost: memory.TokensCost(1), overdraft: max(cachedTokenBytes/overdraftShare, leastOverdraft)}
	if streams {
		m.tokenCost = streamedTokenCost
	}
	return m
}

func (m *replyMeter) reserve(ctx context.Context, requests []engine.Request) error {
	o, text := m.options, memory.TextCost(usualToken)
	listed := int64(1 + o.TopTokens)
	perToken := text
	if o.Details {
		perToken += listed * (m.tokenCost + text)
	}
	if len(requests) > 1 || o.NumBeams > 1 {
		m.overdraft = 0
	}
	var cost int64
	for i := range requests {
		r := &requests[i]
		tokens, sequences := r.Sampling.MaxNewTokens, int64(max(r.Results, 1))
		if perToken <= m.overdraft && (o.LengthIsDefault || isOpenEnded(o)) {
			tokens = min(tokens, max(r.Sampling.MinNewTokens, expectedTokens))
		}
		cost += sequences * (sequenceCost + int64(tokens)*perToken)
		if o.PromptDetails {
			cost += sequences * int64(cmp.Or(len(r.Source), len(r.Prompt))) * listed * (memory.TokensCost(1) + text)
		}
		m.spent += sequences * sequenceCost
	}
	m.assured = cost
	return m.charge(ctx, cost)
}

// count takes each chunk. echoed is how much of its text is the prompt, which [chargeEcho] charges.
func (m *replyMeter) count(ctx context.Context, chunk *codecs.Chunk, echoed int) error {
	m.spent += memory.TextCost(chunk.Text[echoed:])
	if m.options.Details && !m.options.EchoOnly {
		m.spent += detailsCost(&chunk.Token, m.tokenCost)
	}
	for i := range chunk.Prompt {
		m.spent += detailsCost(&chunk.Prompt[i], memory.TokensCost(1))
	}
	if m.assured += m.overdraft; m.spent <= m.charged {
		return nil
	}
	// A little ahead, so that few tokens take the budget's lock.
	more := m.spent - m.charged + m.spent/16
	if m.spent > m.assured {
		return m.charge(ctx, more)
	}
	m.charged += more
	v2.OverdrawReply(ctx, more)
	return nil
}

// settle gives back what the sequences did not use.
func (m *replyMeter) settle(ctx context.Context) error { return m.charge(ctx, m.spent-m.charged) }

func detailsCost(token *codecs.Token, each int64) int64 {
	cost := each + memory.TextCost(token.Bytes)
	for i := range token.Top {
		cost += each + memory.TextCost(token.Top[i].Bytes)
	}
	return cost
}

func (m *replyMeter) charge(ctx context.Context, more int64) error {
	m.charged += more
	if m.options.TopTokens > 0 {
		return v2.ChargeReply(ctx, more, "send fewer texts, ask for fewer sequences, new tokens (max_new_tokens, max_tokens) or top tokens (top_n_tokens, logprobs)")
	}
	return v2.ChargeReply(ctx, more, "send fewer texts, ask for fewer sequences or new tokens (max_new_tokens, max_tokens)")
}

// chargeEcho is for the prompts, which each of their sequences may repeat.
func chargeEcho(ctx context.Context, prompts []string, o *codecs.GenerateOptions) error {
	if !o.ReturnFullText {
		return nil
	}
	var cost int64
	for _, prompt := range prompts {
		cost += memory.TextCost(prompt)
	}
	return v2.ChargeReply(ctx, cost*int64(o.NumReturnSequences),
		"each sequence repeats its whole prompt, so turn off return_full_text or echo, ask for fewer sequences, send fewer texts")
}

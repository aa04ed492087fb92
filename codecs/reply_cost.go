package codecs

import (
	"context"

	v2 "github.com/ortserve/ortserve/v2"
)

// textCopies is how often a reply's text is in memory at once: as it was made,
// in each output that has it, and in the growing buffers of its JSON.
const textCopies = 6

// tokenBytes is what one token's details take on the dearest API.
const tokenBytes = 384

// TokensCost is the memory that so many tokens or rivals take in a reply's
// details, beside their texts, for [v2.ChargeReply].
func TokensCost(count int) int64 { return tokenBytes * int64(count) }

// TextCost is the memory that one occurrence of text in a reply takes, for [v2.ChargeReply].
func TextCost(text string) int64 {
	size := int64(len(text))
	for i := range len(text) {
		// JSON escapes these, and V2 escapes them again.
		switch c := text[i]; {
		case c == '"' || c == '\\' || c == '\n' || c == '\t':
			size += 2
		case c < ' ' || c == '<' || c == '>' || c == '&':
			size += 5
		}
	}
	return textCopies * size
}

// chargeEcho is for the prompts, which each of their sequences may repeat.
func (r *Result) chargeEcho(ctx context.Context, sequencesEach int) error {
	if !r.Options.ReturnFullText {
		return nil
	}
	var cost int64
	for _, prompt := range r.Prompts {
		cost += TextCost(prompt)
	}
	return v2.ChargeReply(ctx, cost*int64(sequencesEach),
		"each sequence repeats its whole prompt, so turn off return_full_text or echo, ask for fewer sequences, send fewer texts")
}

// chargeSharedTexts is for a text that was sent once for many pairs, since a
// handler is shown each pair whole.
func chargeSharedTexts(ctx context.Context, inputs []any) error {
	var cost int64
	var first map[string]any
	for _, input := range inputs {
		pair, _ := input.(map[string]any)
		for side, member := range pair {
			if text, _ := member.(string); first[side] == any(text) {
				cost += textCopies * int64(len(text))
			}
		}
		if first == nil {
			first = pair
		}
	}
	return v2.ChargeReply(ctx, cost, "the model's handler gets the shared text once for each pair, so shorten it, send fewer pairs")
}

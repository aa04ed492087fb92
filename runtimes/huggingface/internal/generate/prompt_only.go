package generate

import (
	"cmp"
	"context"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

// idCost covers a token's id, the tokenizer's work on it, and its JSON.
const idCost = 32

// describePrompts answers a call that is PromptOnly. It cuts no prompt, and refuses none for its tokens.
func (g *Model) describePrompts(ctx context.Context, b batch, result *codecs.Result) (err error) {
	for i, text := range b.texts {
		var ids []int32
		if b.ids != nil {
			ids = b.ids[i]
		} else if err = cmp.Or(ctx.Err(), g.asOverflow(g.CheckTextSize(text))); err != nil {
			return err
		} else if ids, err = g.promptIDs(text, &b.options, b.literals); err != nil {
			return codecs.Invalid("%w", err)
		}
		if err := v2.ChargeReply(ctx, idCost*int64(len(ids)), "send shorter texts"); err != nil {
			return err
		}
		result.Generations = append(result.Generations, codecs.Generation{PromptTokens: len(ids)})
		if !b.options.HidesPrompt {
			result.PromptIDs = append(result.PromptIDs, ids)
		}
	}
	return nil
}

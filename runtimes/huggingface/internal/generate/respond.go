package generate

import (
	"context"
	"fmt"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse"
)

// Generate implements [resolve.Generator].
func (g *Model) Generate(ctx context.Context, call resolve.GenerateCall, result *codecs.Result, emit func(codecs.Chunk) error) (err error) {
	b := batch{texts: call.Texts, ids: call.TokenIDs, options: call.Options, streams: emit != nil}
	write := writer(g.write)
	result.NewParser = (&parse.Reply{Format: parse.Format{}.Told(), Several: true}).NewParser
	switch {
	case call.TokenIDs != nil:
		b.texts, err = spell(call.TokenIDs, g.detokenize)
	case call.Chat != nil:
		err = g.prepareChat(ctx, call, &b, result)
	}
	if err != nil {
		return err
	}
	if b.options.PromptOnly {
		return g.describePrompts(ctx, b, result)
	}
	if result.Prompts = b.texts; call.Shown != nil {
		result.Prompts = call.Shown
		if write, err = g.hidePrompts(ctx, write, result); err != nil {
			return err
		}
	}
	if b.options.Truncate {
		b.onCut = func(text, tokens, kept int) { warnOfCut(result, text, tokens, kept) }
	}
	if err := chargeEcho(ctx, result.Prompts, &b.options); err != nil {
		return err
	}
	if err := g.compileAhead(ctx, b, result); err != nil {
		return err
	}
	result.Generations, err = write(ctx, b, emit)
	return err
}

func warnOfCut(r *codecs.Result, text, tokens, kept int) {
	name := "the prompt"
	if len(r.Prompts) > 1 {
		name = fmt.Sprint("prompt ", text)
	}
	r.Warnings = append(r.Warnings, fmt.Sprintf("%s was truncated from %d tokens to %d", name, tokens, kept))
}

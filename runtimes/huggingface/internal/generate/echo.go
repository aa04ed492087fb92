package generate

import (
	"context"
	"math"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	v2 "github.com/ortserve/ortserve/v2"
)

// echoer shows the caller its own texts where it asks for prompts that a
// handler has rewritten. The model is never asked for the real ones.
type echoer struct {
	inner writer
	// texts and tokens are for each prompt.
	texts  []string
	tokens [][]codecs.Token
}

// hidePrompts wraps write so that it repeats r.Prompts.
func (g *Model) hidePrompts(ctx context.Context, write writer, r *codecs.Result) (writer, error) {
	count := len(r.Prompts)
	e := echoer{inner: write, texts: make([]string, count), tokens: make([][]codecs.Token, count)}
	if r.Options.ReturnFullText {
		e.texts = r.Prompts
	}
	if r.Options.PromptDetails {
		r.Warnings = append(r.Warnings, "the model's handler writes the prompt, so the tokens of the text that was sent have no log-probabilities")
		for i, text := range r.Prompts {
			spans, err := g.Tokenize(ctx, text, false)
			if err != nil {
				return nil, err
			}
			cost := (memory.TokensCost(len(spans)) + memory.TextCost(text)) * int64(r.Options.NumReturnSequences)
			if err := v2.ChargeReply(ctx, cost, "ask for no details of the prompt, send shorter texts"); err != nil {
				return nil, err
			}
			e.tokens[i] = unscoredTokens(text, spans)
		}
	}
	return e.write, nil
}

// unscoredTokens starts each where the last ended, since a span may leave out its leading space.
func unscoredTokens(text string, spans []codecs.TokenSpan) []codecs.Token {
	tokens, start := make([]codecs.Token, len(spans)), 0
	for i, span := range spans {
		piece := text[start:max(start, span.End)]
		tokens[i] = codecs.Token{ID: span.ID, Text: piece, Bytes: piece, Offset: start, Logprob: float32(math.NaN()), Special: span.Special}
		start += len(piece)
	}
	return tokens
}

func (e echoer) write(ctx context.Context, b batch, emit func(codecs.Chunk) error) ([]codecs.Generation, error) {
	b.options.ReturnFullText, b.options.PromptDetails = false, false
	perPrompt := b.options.NumReturnSequences
	var emitEchoed func(codecs.Chunk) error
	if emit != nil {
		begun := map[int]bool{}
		emitEchoed = func(chunk codecs.Chunk) error {
			prompt := chunk.Index / perPrompt
			if !begun[chunk.Index] {
				begun[chunk.Index], chunk.Text, chunk.Prompt = true, e.texts[prompt]+chunk.Text, e.tokens[prompt]
			}
			chunk.Token.Offset += len(e.texts[prompt])
			if chunk.Finished != nil {
				chunk.Finished = new(e.echo(prompt, *chunk.Finished))
			}
			return emit(chunk)
		}
	}
	generations, err := e.inner(ctx, b, emitEchoed)
	for i, g := range generations {
		generations[i] = e.echo(i/perPrompt, g)
	}
	return generations, err
}

func (e echoer) echo(prompt int, g codecs.Generation) codecs.Generation {
	g.Text, g.Prompt, g.Tokens = e.texts[prompt]+g.Text, e.tokens[prompt], slices.Clone(g.Tokens)
	for i := range g.Tokens {
		g.Tokens[i].Offset += len(e.texts[prompt])
	}
	return g
}

package codecs

import (
	"context"
	"math"
	"slices"
)

// textTokenizer is a [Generator] with [TextModel]'s Tokenize.
type textTokenizer interface {
	Tokenize(ctx context.Context, text string, addSpecialTokens bool) ([]TokenSpan, error)
}

// echoGenerator shows the caller its own texts where it asks for prompts that a
// handler has rewritten. The model is never asked for the real ones.
type echoGenerator struct {
	Generator
	// texts and tokens are for each prompt.
	texts  []string
	tokens [][]Token
}

// hidePrompts wraps g unless the prompts are the texts that were sent. model is
// the generator under any other wrapper.
func (r *Result) hidePrompts(ctx context.Context, g, model Generator, sent []string) (Generator, error) {
	if sent == nil || slices.Equal(sent, r.Prompts) {
		return g, nil
	}
	count := len(r.Prompts)
	switch len(sent) {
	case count:
		r.Prompts = sent
	case 1:
		r.Prompts = slices.Repeat(sent, count)
	default: // Nothing says which text each prompt was made from.
		r.Prompts = make([]string, count)
	}
	e := echoGenerator{Generator: g, texts: make([]string, count), tokens: make([][]Token, count)}
	if r.Options.ReturnFullText {
		e.texts = r.Prompts
	}
	if tokenizer, ok := model.(textTokenizer); ok && r.Options.PromptDetails {
		r.Warnings = append(r.Warnings, "the model's handler writes the prompt, so the tokens of the text that was sent have no log-probabilities")
		for i, text := range r.Prompts {
			spans, err := tokenizer.Tokenize(ctx, text, false)
			if err != nil {
				return nil, err
			}
			e.tokens[i] = unscoredTokens(text, spans)
		}
	}
	return e, nil
}

// unscoredTokens starts each where the last ended, since a span may leave out its leading space.
func unscoredTokens(text string, spans []TokenSpan) []Token {
	tokens, start := make([]Token, len(spans)), 0
	for i, span := range spans {
		piece := text[start:max(start, span.End)]
		tokens[i] = Token{ID: span.ID, Text: piece, Bytes: piece, Offset: start, Logprob: float32(math.NaN()), Special: span.Special}
		start += len(piece)
	}
	return tokens
}

func (e echoGenerator) Generate(ctx context.Context, call GenerateCall, emit func(Chunk) error) ([]Generation, error) {
	call.Options.ReturnFullText, call.Options.PromptDetails = false, false
	perPrompt := call.Options.NumReturnSequences
	var emitEchoed func(Chunk) error
	if emit != nil {
		begun := map[int]bool{}
		emitEchoed = func(chunk Chunk) error {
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
	generations, err := e.Generator.Generate(ctx, call, emitEchoed)
	for i, g := range generations {
		generations[i] = e.echo(i/perPrompt, g)
	}
	return generations, err
}

func (e echoGenerator) echo(prompt int, g Generation) Generation {
	g.Text, g.Prompt, g.Tokens = e.texts[prompt]+g.Text, e.tokens[prompt], slices.Clone(g.Tokens)
	for i := range g.Tokens {
		g.Tokens[i].Offset += len(e.texts[prompt])
	}
	return g
}

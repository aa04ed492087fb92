package codecs

import (
	"context"
	"math"
	"reflect"
	"slices"

	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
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

// shownTexts gives, for each text that the model reads, one that the caller may see.
func shownTexts(read, sent []string) []string {
	isSent := map[string]bool{}
	for _, text := range sent {
		isSent[text] = true
	}
	shown := make([]string, len(read))
	for i, text := range read {
		switch {
		case isSent[text]:
			shown[i] = text
		case len(sent) == len(read), len(sent) == 1:
			// With any other count, nothing says which text it was made from.
			shown[i] = sent[i%len(sent)]
		}
	}
	return shown
}

// shownPairs is for [EncodeCall]'s Shown.
func (t textInputs) shownPairs(read []Pair, sentInputs []any) []Pair {
	if sentInputs == nil {
		return nil
	}
	sent, _ := t.readItems(sentInputs) // A handler may take inputs that the task does not.
	first, second := func(p Pair) string { return p.First }, func(p Pair) string { return p.Second }
	firsts := shownTexts(convertAll(read, first), convertAll(sent, first))
	shown := make([]Pair, len(read))
	for i, text := range shownTexts(convertAll(read, second), convertAll(sent, second)) {
		shown[i] = Pair{firsts[i], text}
	}
	return shown
}

func (r *Request) isRewritten() bool {
	content := func(message any) any {
		members, _ := params.AsObject(message)
		return members["content"]
	}
	return !slices.EqualFunc(r.Inputs, r.SentInputs, reflect.DeepEqual) ||
		!slices.EqualFunc(convertAll(r.Messages, content), convertAll(r.SentMessages, content), reflect.DeepEqual)
}

// refuseCopying is for a parameter whose value would spell out what a handler has
// added to the inputs. The handler and the model's defaults may set it.
func (r *Request) refuseCopying(name string) error {
	if !slices.ContainsFunc(r.sent[name], func(a params.Argument) bool { return a.Value != nil }) {
		return nil
	}
	return v2.Errorf(v2.Invalid, "%s: this value would show the text that the model's handler has written; leave it out", name)
}

// hidePrompts wraps g unless the prompts are texts that were sent. model is the
// generator under any other wrapper.
func (r *Result) hidePrompts(ctx context.Context, g, model Generator, req *Request) (Generator, error) {
	if req.SentInputs == nil {
		return g, nil
	}
	shown := shownTexts(r.Prompts, convertAll(req.SentInputs, func(input any) string {
		text, _ := input.(string)
		return text
	}))
	if slices.Equal(shown, r.Prompts) {
		return g, nil
	}
	for name, favoursPrompt := range map[string]bool{
		"repetition_penalty": r.Options.RepetitionPenalty < 1, "encoder_repetition_penalty": r.Options.EncoderRepetitionPenalty > 1,
	} {
		if err := req.refuseCopying(name); favoursPrompt && err != nil {
			return nil, err
		}
	}
	r.Prompts = shown
	count := len(shown)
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
			cost := (TokensCost(len(spans)) + TextCost(text)) * int64(r.Options.NumReturnSequences)
			if err := v2.ChargeReply(ctx, cost, "ask for no details of the prompt, send shorter texts"); err != nil {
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

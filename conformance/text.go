package conformance

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

// Lengths in tokens.
const (
	shortText = 3
	longText  = 24
)

// prompts are tried in turn until one gets a continuation long enough to study.
var prompts = []string{"Once upon a time", "The old mill stood", "1, 2, 3, 4,"}

// greedy asks for the one most likely continuation, without its prompt.
func greedy(tokens int) map[string]any {
	return map[string]any{"max_new_tokens": tokens, "do_sample": false, "return_full_text": false}
}

func with(parameters map[string]any, name string, value any) map[string]any {
	parameters = maps.Clone(parameters)
	parameters[name] = value
	return parameters
}

func (m *model) textRequest(parameters map[string]any, texts ...string) wire.Request {
	input := wire.Tensor{Name: "text_inputs", Datatype: "BYTES", Shape: []int64{int64(len(texts))}}
	if i := slices.IndexFunc(m.inputs, func(t wire.Tensor) bool { return t.Datatype == "BYTES" }); i >= 0 {
		input.Name = m.inputs[i].Name
		for len(input.Shape) < len(m.inputs[i].Shape) {
			input.Shape = append(input.Shape, 1)
		}
	}
	for _, text := range texts {
		input.Values = append(input.Values, text)
	}
	return wire.Request{Model: m.name, Parameters: parameters, Inputs: []wire.Tensor{input}}.Clone()
}

// textsOf reads a plain tensor of text, or else the JSON that MLServer's
// Hugging Face runtime returns.
func textsOf(reply *wire.Reply) ([]string, error) {
	for _, name := range []string{"generated_text", "text_output", "output"} {
		output, ok := reply.Output(name)
		if !ok {
			continue
		}
		texts := make([]string, len(output.Values))
		for i, value := range output.Values {
			texts[i], _ = value.(string)
			if parsed, err := wire.ParseJSON([]byte(texts[i])); name == "output" && err == nil {
				if text := append(parsed.List(), parsed)[0].Get("generated_text"); text.Present {
					texts[i] = text.Text()
				}
			}
		}
		return texts, nil
	}
	return nil, errors.New("the reply has no output named generated_text, text_output or output")
}

func (p *probe) textModel() *model {
	if p.TextModel == "" {
		p.skipf("needs a text-generation model: name one with --text-model")
	}
	return p.model(p.ctx, p.TextModel)
}

func (p *probe) textOf(reply *wire.Reply) string {
	texts, err := textsOf(reply)
	p.must(err)
	p.expect(len(texts) == 1, "%d texts came back for one prompt", len(texts))
	return texts[0]
}

// generator continues a prompt by one route or another.
type generator func(prompt string, parameters map[string]any) string

// inferText is the generator for the infer route.
func (p *probe) inferText(prompt string, parameters map[string]any) string {
	return p.textOf(p.infer(p.textModel().textRequest(parameters, prompt)))
}

// reference finds a prompt with a repeatable continuation that is long enough
// to cut, and returns the text as the server gave it.
func (p *probe) reference(generate generator, parameters map[string]any) (prompt, text string) {
	for _, prompt := range prompts {
		text := generate(prompt, parameters)
		if generate(prompt, parameters) != text {
			p.skipf("greedy decoding does not repeat, so there is no text to compare with")
		}
		if stopIn(prompt, text) != "" {
			return prompt, text
		}
	}
	p.skipf("the model ends every text too soon")
	return "", ""
}

// stopIn picks a stop string that first occurs early in the continuation, but
// not at its start. It is empty when there is none.
func stopIn(prompt, text string) string {
	const length = 3
	runes := []rune(strings.TrimPrefix(text, prompt))
	for start := 2; start+length <= len(runes)/2; start++ {
		stop := string(runes[start : start+length])
		// A replacement character may stand for other bytes, and a bracket may start a list.
		if strings.Index(text, stop) == len(text)-len(string(runes[start:])) && strings.TrimSpace(stop) != "" && !strings.ContainsAny(stop, "\ufffd[") {
			return stop
		}
	}
	return ""
}

// stoppedAt fails unless text is full, ended at the stop string. Servers differ
// on whether they keep the stop string and the rest of its token.
func (p *probe) stoppedAt(stop, full, text string) {
	p.expect(len(text) < len(full), "generation ran on past %q: %q", stop, text)
	before, _, _ := strings.Cut(full, stop)
	p.expect(startsWith(full, text) && len(text) >= len(strings.TrimRight(before, " ")), "stopping %q at %q gave %q", full, stop, text)
}

// limits fails unless a small limit gives the start of what a large one gives.
func (p *probe) limits(name string, generate func(prompt string, tokens int) string) {
	for _, prompt := range prompts {
		short, long := generate(prompt, shortText), generate(prompt, longText)
		p.expect(startsWith(long, short), "the greedy text for %s %d is not the start of that for %d: %q", name, shortText, longText, short)
		if len(short) < len(long) {
			return
		}
	}
	p.failf("%s %d and %d give the same text for every prompt", name, shortText, longText)
}

// startsWith forgives a last character that a token limit cut in half.
func startsWith(text, start string) bool {
	return strings.HasPrefix(text, strings.TrimRight(start, string(utf8.RuneError)))
}

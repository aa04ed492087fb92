package conformance

import (
	"fmt"
	"strings"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

func generationChecks() []check {
	return []check{
		{Rule{"generation.max-new-tokens", Extension, "The request parameter max_new_tokens sets the length of the text.", transformers}, overEach, func(p *probe) {
			p.limits("max_new_tokens", func(prompt string, tokens int) string { return p.inferText(prompt, greedy(tokens)) })
		}},
		{Rule{"generation.return-full-text", Extension, "return_full_text says whether the text starts with the prompt.", transformers}, overEach, func(p *probe) {
			for _, full := range []bool{false, true} {
				p.fullText(prompts[0], full, p.inferText(prompts[0], with(greedy(shortText), "return_full_text", full)))
			}
		}},
		{Rule{"generation.temperature-zero", Extension, "Temperature 0 is accepted, and gives the same text every time.", specGenerate}, overEach, func(p *probe) {
			parameters := map[string]any{"max_new_tokens": longText, "temperature": 0}
			first := p.inferText(prompts[0], parameters)
			p.expect(p.inferText(prompts[0], parameters) == first, "two calls gave different texts")
		}},
		{Rule{"generation.seed", Extension, "When sampling, one seed gives one text, and other seeds give others.", practice}, overEach, func(p *probe) {
			first := p.inferText(prompts[0], sampled(1))
			p.expect(p.inferText(prompts[0], sampled(1)) == first, "one seed gave two texts")
			for seed := 2; p.inferText(prompts[0], sampled(seed)) == first; seed++ {
				p.expect(seed < 5, "five seeds gave the same text")
			}
		}},
		{Rule{"generation.stop", Extension, "The text ends at the first stop string.", specGenerate}, overEach, func(p *probe) {
			prompt, full := p.reference(p.inferText, greedy(longText))
			stop := stopIn(prompt, full)
			p.stoppedAt(stop, full, p.inferText(prompt, with(greedy(longText), "stop", stop)))
		}},
		{Rule{"generation.no-leak", Extension, "One request's parameters do not reach the next.", practice}, overEach, func(p *probe) {
			// Each of the two sets what the plain request leaves to its default.
			plain := map[string]any{"max_new_tokens": longText, "do_sample": false}
			p.inferText(prompts[0], with(greedy(shortText), "return_full_text", true))
			prompt, before := p.reference(p.inferText, plain)
			p.inferText(prompt, with(with(sampled(1), "repetition_penalty", 2), "stop", stopIn(prompt, before)))
			after := p.inferText(prompt, plain)
			p.expect(after == before, "a request gave %q, and after another request %q", before, after)
		}},
		{Rule{"generation.concurrent", Extension, "Requests at the same moment each keep their own prompt and parameters.", practice}, overEach, func(p *probe) {
			m := p.textModel()
			prompt := func(caller int) string { return fmt.Sprintf("Chapter %d begins", caller) }
			for _, call := range p.together(func(caller int) wire.Request {
				return m.textRequest(with(greedy(shortText+caller), "return_full_text", caller%2 == 0), prompt(caller))
			}) {
				p.must(call.err)
				p.fullText(prompt(call.caller), call.caller%2 == 0, p.textOf(call.reply))
			}
		}},
		{Rule{"generation.several-prompts", Extension, "Several prompts in one request get one text each, in order.", mlserverHuggingFace}, overEach, func(p *probe) {
			m := p.textModel()
			req := m.textRequest(with(greedy(shortText), "return_full_text", true), prompts...)
			for _, declared := range m.inputs {
				if declared.Name == req.Inputs[0].Name && !fitsShape(declared.Shape, req.Inputs[0].Shape) {
					p.skipf("the model takes one prompt at a time")
				}
			}
			texts, err := textsOf(p.infer(req))
			p.must(err)
			p.expect(len(texts) == len(prompts), "%d texts came back for %d prompts", len(texts), len(prompts))
			for i, text := range texts {
				p.expect(strings.HasPrefix(text, prompts[i]), "text %d does not continue %q: %q", i, prompts[i], text)
			}
		}},
		{Rule{"generation.tensor-parameters", Extension, "A parameter sent as a one-element input takes effect.", mlserverHuggingFace}, overEach, func(p *probe) {
			parameter := func(name, datatype string, value any) wire.Tensor {
				return wire.Tensor{Name: name, Datatype: datatype, Shape: []int64{1}, Values: []any{value}, Parameters: map[string]any{"content_type": "raw"}}
			}
			p.limits("max_new_tokens", func(prompt string, tokens int) string {
				req := p.textModel().textRequest(nil, prompt)
				req.Inputs = append(req.Inputs, parameter("max_new_tokens", "INT64", int64(tokens)), parameter("do_sample", "BOOL", false))
				return p.textOf(p.infer(req))
			})
		}},
		{Rule{"generation.bad-value", Extension, "A parameter out of range is refused as invalid, by name.", practice}, overEach, func(p *probe) {
			p.inferText(prompts[0], greedy(shortText))
			err := p.tryInfer(p.textModel().textRequest(with(sampled(1), "temperature", -1), prompts[0]))
			p.invalid(err)
			p.expect(strings.Contains(p.refusal(err).Body, "temperature"), "the message does not mention temperature: %v", err)
		}},
		{Rule{"generation.unknown-parameter", Extension, "A misspelled parameter is refused, or named in the reply's parameters; it is not dropped in silence.", practice}, overEach, func(p *probe) {
			const misspelled = "max_new_tokenz"
			reply, err := p.via.Infer(p.ctx, p.textModel().textRequest(with(greedy(shortText), misspelled, 1), prompts[0]))
			if err != nil {
				p.invalid(err)
				return
			}
			for _, value := range reply.Parameters {
				if strings.Contains(show(value), misspelled) {
					return
				}
			}
			p.failf("the reply does not mention %s", misspelled)
		}},
	}
}

// sampled is hot enough for two seeds to disagree. The temperature is an
// integer because MLServer's gRPC has no fractional parameter.
func sampled(seed int) map[string]any {
	return map[string]any{"max_new_tokens": longText, "return_full_text": false, "do_sample": true, "temperature": 2, "seed": seed}
}

func (p *probe) fullText(prompt string, full bool, text string) {
	p.expect(strings.HasPrefix(text, prompt) == full, "with return_full_text %t, the prompt %q gave %q", full, prompt, text)
}

package conformance

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

func generateChecks() []check {
	return []check{
		{Rule{"generate.reply", Extension, "The generate route answers text_input with text_output and model_name.", specGenerate}, overREST, func(p *probe) {
			reply, err := p.rest.Do(p.ctx, p.generateRequest("generate", prompts[0], tokens(shortText)))
			p.works("generate", err)
			p.generateMembers(p.parse(reply.Body))
		}},
		{Rule{"generate.max-tokens", Extension, "max_tokens sets the length of the text.", specGenerate}, overREST, func(p *probe) {
			p.needGenerate()
			p.limits("max_tokens", func(prompt string, limit int) string { return p.generateText(prompt, tokens(limit)) })
		}},
		{Rule{"generate.details", Extension, "With details, the reply has a finish reason and each token's id, text and log-probability.", specGenerate}, overREST, func(p *probe) {
			p.needGenerate()
			details := p.member(p.generate(prompts[0], with(tokens(shortText), "details", true)), "details", "object")
			reason := p.member(details, "finish_reason", "string").Text()
			p.expect(slices.Contains([]string{"length", "eos_token", "stop_sequence"}, reason), "finish_reason is %q", reason)
			logprobs := p.member(details, "logprobs", "array").List()
			p.expect(len(logprobs) == shortText || len(logprobs) < shortText && reason != "length",
				"%d tokens are listed, with max_tokens %d and finish_reason %q", len(logprobs), shortText, reason)
			for _, token := range logprobs {
				p.member(token, "id", "number")
				p.member(token, "text", "string")
				p.member(token, "logprob", "number")
				p.member(token, "special", "boolean")
			}
		}},
		{Rule{"generate.stop-list", Extension, "stop is a list, and any string in it ends the text.", specGenerate}, overREST, func(p *probe) {
			p.needGenerate()
			prompt, full := p.reference(p.generateText, tokens(longText))
			stop := stopIn(prompt, full)
			p.stoppedAt(stop, full, p.generateText(prompt, with(tokens(longText), "stop", []string{"<never said>", stop})))
		}},
		{Rule{"generate.missing-text", Extension, "A request with no text_input is refused as invalid, with an error object.", specGenerate}, overREST, func(p *probe) {
			p.needGenerate()
			err := p.tryHTTP(wire.Post(wire.ModelPath(p.TextModel, "")+"/generate", []byte(`{"parameters":{"max_tokens":1}}`)))
			p.invalid(err)
			p.errorObject(err)
		}},
		{Rule{"generate.stream-events", Extension, "generate_stream sends server-sent events, each with text_output and model_name.", specGenerate}, overREST, func(p *probe) {
			p.needGenerate()
			for _, event := range p.generateEvents(prompts[0], tokens(shortText)) {
				p.generateMembers(event)
			}
		}},
		{Rule{"generate.stream-joined", Extension, "The events' texts, joined, equal the text from generate.", specGenerate}, overREST, func(p *probe) {
			p.needGenerate()
			prompt, _ := p.reference(p.generateText, tokens(longText))
			p.streamsAsGenerate(prompt, tokens(longText))
		}},
		{Rule{"generate.stream-stop", Extension, "A stream shows no part of a stop string that generate removes.", practice}, overREST, func(p *probe) {
			p.needGenerate()
			prompt, full := p.reference(p.generateText, tokens(longText))
			// Reach to the middle of the text, so that the stop string spans tokens.
			start := stopIn(prompt, full)
			_, after, _ := strings.Cut(full, start)
			rest := []rune(start + after)
			stop, _, _ := strings.Cut(string(rest[:max(3, len(rest)/2)]), "\ufffd")
			p.streamsAsGenerate(prompt, with(tokens(longText), "stop", []string{stop}))
		}},
	}
}

// tokens is greedy decoding in the generate extension's words.
func tokens(limit int) map[string]any { return map[string]any{"max_tokens": limit, "temperature": 0} }

func (p *probe) generateRequest(route, prompt string, parameters map[string]any) wire.HTTPRequest {
	body, err := json.Marshal(map[string]any{"text_input": prompt, "parameters": parameters})
	p.must(err)
	return wire.Post(wire.ModelPath(p.textModel().name, "")+"/"+route, body)
}

// needGenerate leaves a failure to the rule generate.reply.
func (p *probe) needGenerate() {
	err := p.tryHTTP(p.generateRequest("generate", prompts[0], tokens(1)))
	p.offered("generate", err)
	if err != nil {
		p.skipf("the generate route does not work (see generate.reply)")
	}
	p.log.Take()
}

func (p *probe) generate(prompt string, parameters map[string]any) wire.Value {
	reply, err := p.rest.Do(p.ctx, p.generateRequest("generate", prompt, parameters))
	p.must(err)
	return p.parse(reply.Body)
}

// generateText is the generator for the generate route.
func (p *probe) generateText(prompt string, parameters map[string]any) string {
	return p.member(p.generate(prompt, parameters), "text_output", "string").Text()
}

func (p *probe) generateMembers(body wire.Value) {
	p.member(body, "text_output", "string")
	name := p.member(body, "model_name", "string").Text()
	p.expect(name == p.TextModel, "model_name is %q, not %q", name, p.TextModel)
}

func (p *probe) generateEvents(prompt string, parameters map[string]any) []wire.Value {
	events, err := p.rest.Events(p.ctx, p.generateRequest("generate_stream", prompt, parameters))
	p.must(err)
	p.expect(len(events) > 0, "the stream has no events")
	return events
}

func (p *probe) streamsAsGenerate(prompt string, parameters map[string]any) {
	whole := p.generateText(prompt, parameters)
	var joined strings.Builder
	for _, event := range p.generateEvents(prompt, parameters) {
		joined.WriteString(event.Get("text_output").Text())
	}
	p.expect(joined.String() == whole, "the stream gave %q, and generate %q", joined.String(), whole)
}

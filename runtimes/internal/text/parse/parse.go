// Package parse takes a reply's text apart into reasoning, content and tool calls.
package parse

import "github.com/ortserve/ortserve/codecs"

type parser struct {
	reasoning reasoningReader
	// calls is nil where a call is content.
	calls *callReader
}

// New is for [codecs.Result]'s NewParser.
func New(startsInReasoning bool, options codecs.ParseOptions) codecs.Parser {
	p := &parser{reasoning: reasoningReader{isOpen: startsInReasoning, needsEnd: startsInReasoning && options.Hooked}}
	if options.Calls {
		p.calls = &callReader{}
	}
	return p
}

func (p *parser) Parse(piece string, isLast bool) []codecs.Delta {
	reasoning, answer := p.reasoning.read(piece, isLast)
	deltas := add(nil, codecs.DeltaReasoning, reasoning, 0)
	if p.calls == nil {
		return add(deltas, codecs.DeltaContent, answer, 0)
	}
	return p.calls.read(deltas, answer, isLast)
}

func add(deltas []codecs.Delta, kind codecs.DeltaKind, text string, call int) []codecs.Delta {
	if text == "" {
		return deltas
	}
	return append(deltas, codecs.Delta{Kind: kind, Text: text, Call: call})
}

// Package parse takes a reply's text apart into reasoning, content and tool
// calls, in the format of the model's family.
package parse

import (
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
)

// Reply is what is known of a reply before it starts.
type Reply struct {
	Format
	// InReasoning says that the prompt has opened the reasoning.
	InReasoning bool
	// Tools may be called once or, with Several, any number of times.
	Tools   []params.Tool
	Several bool
	// HasForm says that the answer is held to a form, so that a call can only come in its place.
	HasForm bool
}

// NewParser is for [codecs.Result]. A handler may have written calls of its own.
func (r *Reply) NewParser(options codecs.ParseOptions) codecs.Parser {
	reader := r.NewReader()
	reader.reasoning.needsEnd = r.InReasoning && options.Hooked
	reader.calls.isOn, reader.calls.anyName = options.Calls && (reader.calls.isOn || options.Hooked), options.Hooked
	return &reader
}

// NewReader is for following the text as the model writes it.
func (r *Reply) NewReader() Reader {
	return Reader{reasoningReader{Reply: r}, callReader{Reply: r, isOn: len(r.Tools) > 0}}
}

// Reader is a [codecs.Parser] that can say where it is. A copy goes on by itself.
type Reader struct {
	reasoning reasoningReader
	calls     callReader
}

// Parse implements [codecs.Parser].
func (r *Reader) Parse(piece string, isLast bool) []codecs.Delta {
	reasoning, answer := r.reasoning.read(piece, isLast)
	deltas := add(nil, codecs.DeltaReasoning, reasoning, 0)
	if !r.calls.isOn {
		return add(deltas, codecs.DeltaContent, answer, 0)
	}
	return r.calls.read(deltas, answer, isLast)
}

func add(deltas []codecs.Delta, kind codecs.DeltaKind, text string, call int) []codecs.Delta {
	if text == "" {
		return deltas
	}
	return append(deltas, codecs.Delta{Kind: kind, Text: text, Call: call})
}

// Phase is the part of a reply that a [Reader] is in.
type Phase uint8

// A reply goes through these in order, but for a further block of calls after Called.
const (
	// Starting may still turn out to be reasoning.
	Starting Phase = iota
	Reasoning
	Answering
	Calling
	Called
	// Over follows the last call. Nothing more is read.
	Over
)

// Phase is where the text so far ends.
func (r *Reader) Phase() Phase {
	switch state := r.reasoning.state; {
	case state == inReasoning, state == beforeReasoning && r.reasoning.InReasoning:
		return Reasoning
	case state == beforeReasoning:
		return Starting
	default:
		return r.calls.phase()
	}
}

// Opening is the block of calls so far, with the usual whitespace, when Calling has just begun.
func (r *Reader) Opening() string { return r.calls.opening }

// Trailing counts the bytes that have followed the last call, and are part of no other.
func (r *Reader) Trailing() int {
	if r.Phase() < Called {
		return 0
	}
	return len(r.calls.unread) + len(r.reasoning.unread)
}

// Unread is the end of the reasoning so far, which may be the start of its end tag.
func (r *Reader) Unread() string { return r.reasoning.unread }

// Expects reports whether a special token among the format's delimiters means
// something here. Anywhere else it is left out of the text, as other special tokens are.
func (r *Reader) Expects(token string) bool {
	f, state := r.reasoning.Format, r.reasoning.state
	switch phase := r.Phase(); {
	case strings.Contains(f.Reasoning.Start, token):
		return state == beforeReasoning
	case strings.Contains(f.Reasoning.End, token):
		return phase == Reasoning
	case phase == Reasoning || !r.calls.isOn:
		return false
	case phase == Calling:
		return true
	default:
		return slices.ContainsFunc(f.Styles, func(s Style) bool { return strings.Contains(s.Marker, token) })
	}
}

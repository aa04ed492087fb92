package openai

import "github.com/ortserve/ortserve/codecs"

// MessageReader gives one sequence's text the form that a chat completion has,
// for a protocol that carries it. Each value is one to encode as JSON.
type MessageReader struct {
	sequence chatSequence
	hasBegun bool
}

// NewMessageReader takes a parser that has read nothing.
func NewMessageReader(parser codecs.Parser) *MessageReader {
	return &MessageReader{sequence: chatSequence{parser: parser}}
}

// Whole is the assistant's message, and its content alone.
func (r *MessageReader) Whole(text string) (_ any, content string) {
	return r.sequence.message(text)
}

// Delta is what a piece of the text adds to those.
func (r *MessageReader) Delta(piece string, isLast bool) (_ any, content string) {
	reasoning, content, calls := r.sequence.read(piece, isLast)
	d := delta{ToolCalls: calls, thoughts: thoughts{reasoning, reasoning}}
	if content != "" {
		d.Content = &content
	}
	if !r.hasBegun {
		d.Role, r.hasBegun = "assistant", true
	}
	return d, content
}

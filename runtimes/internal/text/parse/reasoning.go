package parse

import (
	"strings"
	"unicode"
)

// These enclose the reasoning with which a chat's reply may start. Nothing
// between them is a call.
const (
	reasoningStart = "<think>"
	reasoningEnd   = "</think>"
)

// OpensReasoning reports whether a chat's prompt ends inside reasoning. Some templates
// write its start for the model, and a caller may have begun it in a message to continue.
func OpensReasoning(prompt, continued string) bool {
	return strings.HasSuffix(strings.TrimSpace(prompt), reasoningStart) || IsReasoning(continued, false)
}

// IsReasoning reports whether a reply so far has yet to end its reasoning.
func IsReasoning(reply string, isOpen bool) bool {
	return (isOpen || strings.HasPrefix(strings.TrimSpace(reply), reasoningStart)) && !strings.Contains(reply, reasoningEnd)
}

type reasoningState int

const (
	beforeReasoning reasoningState = iota
	inReasoning
	afterReasoning
	inAnswer
)

// reasoningReader splits a reply's text into the reasoning that starts it and
// the answer, wherever its pieces are cut. Space around reasoning is neither.
type reasoningReader struct {
	// isOpen says that the prompt has the start tag. With needsEnd, only an end tag
	// shows that there is any reasoning, since a handler may have removed it.
	isOpen, needsEnd bool
	state            reasoningState
	unread           string
}

func (r *reasoningReader) read(piece string, isLast bool) (reasoning, answer string) {
	r.unread += piece
	if r.state == beforeReasoning {
		r.readStart(isLast)
	}
	if r.state == inReasoning {
		reasoning = r.readReasoning(isLast)
	}
	if r.state == afterReasoning {
		if r.unread = strings.TrimLeftFunc(r.unread, unicode.IsSpace); r.unread != "" {
			r.state = inAnswer
		}
	}
	if r.state == inAnswer {
		answer, r.unread = r.unread, ""
	}
	return reasoning, answer
}

func (r *reasoningReader) readStart(isLast bool) {
	text, isTagged := strings.CutPrefix(strings.TrimLeftFunc(r.unread, unicode.IsSpace), reasoningStart)
	text = strings.TrimLeftFunc(text, unicode.IsSpace)
	lacksEnd := r.needsEnd && !strings.Contains(text, reasoningEnd)
	switch {
	case !isLast && (text == "" || lacksEnd || !isTagged && startOfTag(text, reasoningStart) == 0):
	case isTagged || r.isOpen && !lacksEnd:
		r.state, r.unread = inReasoning, text
	default:
		r.state = inAnswer
	}
}

func (r *reasoningReader) readReasoning(isLast bool) string {
	reasoning, rest, hasEnded := strings.Cut(r.unread, reasoningEnd)
	if hasEnded || isLast {
		r.state, r.unread = afterReasoning, rest
		return strings.TrimRightFunc(reasoning, unicode.IsSpace)
	}
	reasoning = strings.TrimRightFunc(reasoning[:startOfTag(reasoning, reasoningEnd)], unicode.IsSpace)
	r.unread = r.unread[len(reasoning):]
	return reasoning
}

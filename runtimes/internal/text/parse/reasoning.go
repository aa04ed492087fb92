package parse

import "strings"

// OpensReasoning reports whether a chat's prompt ends inside reasoning. Some templates
// write its start for the model, and a caller may have begun it in a message to continue.
func (f Format) OpensReasoning(prompt, continued string) bool {
	tags := f.Reasoning
	return strings.HasSuffix(strings.TrimRight(prompt, spaces), tags.Start) ||
		strings.HasPrefix(strings.TrimLeft(continued, spaces), tags.Start) && !strings.Contains(continued, tags.End)
}

type reasoningState uint8

const (
	beforeReasoning reasoningState = iota
	inReasoning
	afterReasoning
	inAnswer
	inTaggedAnswer
)

// reasoningReader splits a reply's text into the reasoning that starts it and
// the answer, wherever its pieces are cut. Space around reasoning is neither.
type reasoningReader struct {
	*Reply
	// With needsEnd, only an end tag shows that there is any of the reasoning that
	// the prompt opened, since a handler may have removed it.
	needsEnd bool
	state    reasoningState
	// trims says that the part which has just begun has had only whitespace.
	trims  bool
	unread string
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
		r.readAnswerStart(isLast)
	}
	switch r.state {
	case inAnswer:
		answer, r.unread = r.unread, ""
	case inTaggedAnswer:
		answer = r.readTaggedAnswer(isLast)
	}
	return reasoning, answer
}

func (r *reasoningReader) readStart(isLast bool) {
	tags := r.Reasoning
	text, isTagged := strings.CutPrefix(trimStart(r.unread), tags.Start)
	lacksEnd := r.needsEnd && !strings.Contains(text, tags.End)
	switch {
	case tags.Start == "":
		r.state = inAnswer
	case !isLast && (lacksEnd || !isTagged && strings.HasPrefix(tags.Start, text)):
	case !isTagged && strings.HasPrefix(tags.Start, text) && strings.Contains(text, ">"):
		// Gemma's tag is a control token and a word, between which the length can cut it.
		r.state, r.unread = inAnswer, ""
	case isTagged || r.InReasoning && !lacksEnd:
		r.state, r.unread, r.trims = inReasoning, text, true
	default:
		r.state = inAnswer
	}
}

func (r *reasoningReader) trim() {
	if r.trims {
		r.unread = strings.TrimLeft(r.unread, spaces)
		r.trims = r.unread == ""
	}
}

func (r *reasoningReader) readReasoning(isLast bool) string {
	r.trim()
	reasoning, rest, hasEnded := strings.Cut(r.unread, r.Reasoning.End)
	if hasEnded || isLast {
		r.state, r.unread = afterReasoning, rest
		return trimEnd(reasoning)
	}
	reasoning = trimEnd(reasoning[:startOfTag(reasoning, r.Reasoning.End)])
	r.unread = r.unread[len(reasoning):]
	return reasoning
}

func (r *reasoningReader) readAnswerStart(isLast bool) {
	r.unread = strings.TrimLeft(r.unread, spaces)
	if text, isTagged := strings.CutPrefix(r.unread, r.Answer.Start); isTagged && r.Answer.Start != "" {
		r.state, r.unread, r.trims = inTaggedAnswer, text, true
	} else if isLast || !strings.HasPrefix(r.Answer.Start, r.unread) {
		r.state = inAnswer
	}
}

// readTaggedAnswer takes the end tag for one only where it ends the reply.
func (r *reasoningReader) readTaggedAnswer(isLast bool) string {
	r.trim()
	answer, isClosed := strings.CutSuffix(trimEnd(r.unread), r.Answer.End)
	if !isClosed && !isLast {
		answer = r.unread[:startOfTag(r.unread, r.Answer.End)]
	}
	answer = trimEnd(answer)
	r.unread = r.unread[len(answer):]
	return answer
}

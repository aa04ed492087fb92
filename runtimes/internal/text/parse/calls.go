package parse

import (
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
)

type callState uint8

const (
	inContent callState = iota
	inArguments
	inTail
	afterCall
	afterBlock
	over
)

// Blocks of calls are set apart by so many of these at most. Llama writes the semicolon.
const gapBytes, longestGap = spaces + ";", 16

// argumentReader turns a call's arguments into JSON. It never changes.
type argumentReader interface {
	// read leaves in rest what it cannot tell yet. After the arguments' end, next is nil.
	read(text string) (json, rest string, next argumentReader)
}

// callReader splits an answer into content and the calls that end it.
type callReader struct {
	*Reply
	isOn, anyName bool

	state      callState
	unread     string
	hasContent bool
	// opening is empty until a block of calls has begun, and again after it.
	opening   string
	style     *Style
	arguments argumentReader
	calls     int
}

func (r *callReader) phase() Phase {
	switch {
	case r.state == over:
		return Over
	case r.opening != "":
		return Calling
	case r.state == afterBlock:
		return Called
	default:
		return Answering
	}
}

func (r *callReader) read(deltas []codecs.Delta, piece string, isLast bool) []codecs.Delta {
	for r.unread += piece; ; {
		var text, name string
		before := r.state
		switch r.state {
		case inContent:
			text, name = r.readContent(isLast)
			deltas = add(deltas, codecs.DeltaContent, text, 0)
		case inArguments:
			if text, r.unread, r.arguments = r.arguments.read(r.unread); r.arguments == nil {
				r.state = inTail
			}
			deltas = add(deltas, codecs.DeltaCallArguments, text, r.calls-1)
		case inTail: // Mistral puts an id before it.
			if _, rest, found := strings.Cut(r.unread, r.style.Tail.String()); found {
				r.state, r.unread = afterCall, rest
			}
		case afterCall:
			name = r.readAfterCall()
		case afterBlock:
			name = r.readAfterBlock()
		}
		if deltas = add(deltas, codecs.DeltaCallName, name, r.calls-1); r.state == before {
			return deltas
		}
	}
}

// readContent stops at a call, and names it. Space before a call is not content,
// and nor is a call that was cut off before its arguments.
func (r *callReader) readContent(isLast bool) (content, name string) {
	text, end := r.unread, len(r.unread)
	r.opening = ""
	for at := range len(text) {
		if r.HasForm && r.hasContent {
			break
		} else if strings.IndexByte(spaces, text[at]) >= 0 {
			continue
		}
		if s, style := r.findFirstBlock(text[at:]); s.outcome == matches || s.outcome == needsMore && (s.isCall || !isLast) {
			end, name = at, r.enterBlock(s, style)
			break
		}
		r.hasContent = true
	}
	if content = text[:end]; !isLast || r.opening != "" {
		content = trimEnd(content)
	}
	if name == "" {
		r.unread = text[len(content):]
	}
	return content, name
}

// leadIns are what a model that has only been told of a format may put right before its first call.
var leadIns = []string{"<tool_response>", "```json", "```xml", "```tool_call", "```tool_code"}

func (r *callReader) findFirstBlock(text string) (scanner, *Style) {
	if r.Family != Generic {
		return r.findBlock(text)
	}
	for _, leadIn := range leadIns {
		if rest, isLed := strings.CutPrefix(text, leadIn); isLed {
			return r.findBlock(trimStart(rest))
		} else if strings.HasPrefix(leadIn, text) {
			return scanner{outcome: needsMore}, nil
		}
	}
	return r.findBlock(text)
}

// findBlock gives the best match of a block's start at the start of text.
func (r *callReader) findBlock(text string) (best scanner, style *Style) {
	best.outcome = differs
	for i := range r.Styles {
		s, candidate := scanner{rest: text}, &r.Styles[i]
		s.text(candidate.Marker)
		s.isCall = s.outcome == matches && candidate.Marker != ""
		s.pattern(candidate.Open)
		if r.scanHead(&s, candidate); s.outcome < best.outcome || s.outcome == best.outcome && s.isCall && !best.isCall {
			best, style = s, candidate
		}
	}
	return best, style
}

// scanHead goes as far as a call's arguments.
func (r *callReader) scanHead(s *scanner, style *Style) {
	s.pattern(style.BeforeName)
	s.toolName(r.Tools, r.anyName && style.Marker != "")
	s.pattern(style.AfterName)
	if hasBraces := style.Notation == JSON || style.Notation == Gemma; hasBraces {
		ahead := *s
		ahead.text("{")
		s.outcome = ahead.outcome
	}
}

// enterBlock returns the first call's name, once it is there.
func (r *callReader) enterBlock(s scanner, style *Style) (name string) {
	if s.isCall {
		r.opening = s.usual + s.rest
	}
	if s.outcome != matches {
		return ""
	}
	r.style = style
	return r.enterCall(s)
}

func (r *callReader) enterCall(s scanner) (name string) {
	r.state, r.unread, r.calls = inArguments, s.rest, r.calls+1
	switch r.style.Notation {
	case JSON:
		r.arguments = jsonReader{}
	case Gemma:
		r.arguments = literalReader{rawQuote: GemmaQuote}
	case Python:
		r.arguments = newKeywordReader()
	case XML:
		reader := xmlReader{}
		if at := slices.IndexFunc(r.Tools, func(t params.Tool) bool { return t.Name == s.name }); at >= 0 {
			reader.schema = r.Tools[at].Parameters
		}
		r.arguments = reader
	}
	return s.name
}

// readAfterCall finds a list's next call, or the block's end.
func (r *callReader) readAfterCall() (name string) {
	next, end := scanner{rest: r.unread}, scanner{rest: r.unread}
	if r.style.Between == "" {
		next.outcome = differs
	}
	next.pattern(r.style.Between)
	r.scanHead(&next, r.style)
	switch end.pattern(r.style.Close); {
	case next.outcome == matches:
		return r.enterCall(next)
	case end.outcome == matches && r.Several:
		r.state, r.unread, r.opening = afterBlock, end.rest, ""
	case end.outcome == matches:
		r.state, r.unread = over, end.rest
	case next.outcome == differs && end.outcome == differs:
		r.state = over
	}
	return ""
}

// readAfterBlock ends the reply at anything but another block.
func (r *callReader) readAfterBlock() (name string) {
	text := strings.TrimLeft(r.unread, gapBytes)
	s, style := r.findBlock(text)
	if s.outcome == differs || len(r.unread)-len(text) > longestGap {
		r.state = over
		return ""
	}
	return r.enterBlock(s, style)
}

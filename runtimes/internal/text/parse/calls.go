package parse

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/ortserve/ortserve/codecs"
)

// In a reply's text these enclose each call, whatever the model's own format.
// Between them is a JSON object of two members: name, and then the arguments.
const (
	CallStart = "<tool_call>"
	CallEnd   = "</tool_call>"
)

// callHead runs from a call's start to the first character of its arguments.
var callHead = regexp.MustCompile(`^` + CallStart + `\s*\{\s*"name"\s*:\s*"([^"]+)"\s*,\s*"\w+"\s*:\s*(\S)`)

type readerState int

const (
	inContent readerState = iota
	inArguments
	afterArguments
)

// callReader splits a reply's text into content and calls.
type callReader struct {
	state  readerState
	unread string
	calls  int
	// callIsLast says that no content has followed the last call yet.
	callIsLast bool

	depth             int
	inString, escaped bool
}

func (r *callReader) read(deltas []codecs.Delta, piece string, isLast bool) []codecs.Delta {
	for r.unread += piece; ; {
		switch r.state {
		case inContent:
			text, name := r.readContent(isLast)
			if deltas = add(deltas, codecs.DeltaContent, text, 0); name == "" {
				return deltas
			}
			deltas = add(deltas, codecs.DeltaCallName, name, r.calls)
			r.calls, r.state, r.callIsLast = r.calls+1, inArguments, true
		case inArguments:
			if deltas = add(deltas, codecs.DeltaCallArguments, r.readArguments(), r.calls-1); r.state == inArguments {
				return deltas
			}
		case afterArguments:
			_, rest, closed := strings.Cut(r.unread, CallEnd)
			if !closed {
				return deltas
			}
			r.state, r.unread = inContent, rest
		}
	}
}

// readContent stops at a call, and names it. Space around a call is not content.
func (r *callReader) readContent(isLast bool) (content, name string) {
	if r.callIsLast {
		r.unread = strings.TrimLeftFunc(r.unread, unicode.IsSpace)
	}
	end := strings.Index(r.unread, CallStart)
	var head []int
	if end >= 0 {
		head = callHead.FindStringSubmatchIndex(r.unread[end:])
	} else {
		end = startOfTag(r.unread, CallStart)
	}
	content = strings.TrimRightFunc(r.unread[:end], unicode.IsSpace)
	if head != nil {
		name, r.unread = r.unread[end+head[2]:end+head[3]], r.unread[end+head[4]:]
		return content, name
	}
	if isLast { // A call that was cut off before its arguments stays text.
		content = r.unread
	}
	r.unread, r.callIsLast = r.unread[len(content):], r.callIsLast && content == ""
	return content, ""
}

// startOfTag is where the last characters of text may be the first of a tag, or else its length.
func startOfTag(text, tag string) int {
	begun := len(tag) - 1
	for !strings.HasSuffix(text, tag[:begun]) {
		begun--
	}
	return len(text) - begun
}

// readArguments reads up to the brace that closes the call.
func (r *callReader) readArguments() (arguments string) {
	for i, c := range []byte(r.unread) {
		switch {
		case r.escaped:
			r.escaped = false
		case c == '"':
			r.inString = !r.inString
		case r.inString:
			r.escaped = c == '\\'
		case c == '{':
			r.depth++
		case c == '}' && r.depth > 0:
			r.depth--
		case c == '}':
			arguments, r.unread, r.state = r.unread[:i], r.unread[i:], afterArguments
			return arguments
		}
	}
	arguments, r.unread = r.unread, ""
	return arguments
}

package openai

import (
	"crypto/rand"
	"regexp"
	"strings"
	"unicode"

	"github.com/ortserve/ortserve/codecs"
)

type toolCall struct {
	ID       string   `json:"id,omitempty"`
	Type     string   `json:"type,omitempty"`
	Function function `json:"function"`
}

type function struct {
	Name      string `json:"name,omitempty"`
	Arguments string `json:"arguments"`
}

// callDelta has an id and a name only the first time that its index appears.
type callDelta struct {
	Index int `json:"index"`
	toolCall
}

// callIDLength is the only one that Mistral's templates accept.
const callIDLength = 9

// callHead runs from a call's start to the first character of its arguments.
var callHead = regexp.MustCompile(`^` + codecs.ToolCallStart + `\s*\{\s*"name"\s*:\s*"([^"]+)"\s*,\s*"\w+"\s*:\s*(\S)`)

type readerState int

const (
	inContent readerState = iota
	inArguments
	afterArguments
)

// callReader splits a reply's text into content and calls, wherever its pieces
// are cut. It reads the text, so that a handler's changes reach the arguments too.
type callReader struct {
	enabled bool
	state   readerState
	unread  string
	calls   int
	// callIsLast says that no content has followed the last call yet.
	callIsLast bool

	depth             int
	inString, escaped bool
}

// read gives at most one delta for each call.
func (r *callReader) read(piece string, isLast bool) (content string, deltas []callDelta) {
	if !r.enabled {
		return piece, nil
	}
	for r.unread += piece; ; {
		switch r.state {
		case inContent:
			text, name := r.readContent(isLast)
			if content += text; name == "" {
				return content, deltas
			}
			deltas = append(deltas, callDelta{r.calls, toolCall{rand.Text()[:callIDLength], "function", function{Name: name}}})
			r.calls, r.state, r.callIsLast = r.calls+1, inArguments, true
		case inArguments:
			if arguments := r.readArguments(); len(deltas) > 0 {
				deltas[len(deltas)-1].Function.Arguments = arguments
			} else if arguments != "" {
				deltas = append(deltas, callDelta{r.calls - 1, toolCall{Function: function{Arguments: arguments}}})
			}
			if r.state == inArguments {
				return content, deltas
			}
		case afterArguments:
			_, rest, closed := strings.Cut(r.unread, codecs.ToolCallEnd)
			if !closed {
				return content, deltas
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
	end := strings.Index(r.unread, codecs.ToolCallStart)
	var head []int
	if end >= 0 {
		head = callHead.FindStringSubmatchIndex(r.unread[end:])
	} else {
		end = startOfTag(r.unread, codecs.ToolCallStart)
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

func (r *callReader) finishReason(g *codecs.Generation) *string {
	reason := finishReason(g)
	if r.calls > 0 && *reason == "stop" {
		return new("tool_calls")
	}
	return reason
}

package openai

import (
	"crypto/rand"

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

// chatSequence is one reply as it is taken apart.
type chatSequence struct {
	tokens   tokenQueue
	parser   codecs.Parser
	hasCalls bool
}

// read joins a piece's deltas into as few events as can hold them: one for each call.
func (s *chatSequence) read(piece string, isLast bool) (reasoning, content string, calls []callDelta) {
	for _, d := range s.parser.Parse(piece, isLast) {
		switch d.Kind {
		case codecs.DeltaReasoning:
			reasoning += d.Text
		case codecs.DeltaContent:
			content += d.Text
		case codecs.DeltaCallName:
			calls, s.hasCalls = append(calls, callDelta{d.Call, toolCall{rand.Text()[:callIDLength], "function", function{Name: d.Text}}}), true
		case codecs.DeltaCallArguments:
			if len(calls) == 0 {
				calls = []callDelta{{Index: d.Call}}
			}
			calls[len(calls)-1].Function.Arguments += d.Text
		}
	}
	return reasoning, content, calls
}

// message reads a whole reply.
func (s *chatSequence) message(text string) (_ *message, content string) {
	reasoning, content, calls := s.read(text, true)
	m := &message{Role: "assistant", Content: &content, thoughts: thoughts{reasoning, reasoning}}
	for _, call := range calls {
		m.ToolCalls = append(m.ToolCalls, call.toolCall)
	}
	if content == "" && len(calls) > 0 {
		m.Content = nil
	}
	return m, content
}

func (s *chatSequence) finishReason(g *codecs.Generation) *string {
	reason := finishReason(g)
	if s.hasCalls && *reason == "stop" {
		return new("tool_calls")
	}
	return reason
}

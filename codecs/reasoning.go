package codecs

import (
	"encoding/json"
	"strings"
)

// These enclose the reasoning with which a chat's reply may start. Nothing
// between them is a call.
const (
	ReasoningStart = "<think>"
	ReasoningEnd   = "</think>"
)

// opensReasoning reports whether a chat's prompt ends inside reasoning. Some
// templates write its start for the model, and a caller may have begun it.
func opensReasoning(prompt string, chat Chat) bool {
	if strings.HasSuffix(strings.TrimSpace(prompt), ReasoningStart) {
		return true
	}
	var messages []struct{ Content string }
	return chat.ContinueFinalMessage && json.Unmarshal(chat.Messages, &messages) == nil && isReasoning(messages[len(messages)-1].Content, false)
}

// isReasoning reports whether a reply so far has yet to end its reasoning.
func isReasoning(reply string, isOpen bool) bool {
	return (isOpen || strings.HasPrefix(strings.TrimSpace(reply), ReasoningStart)) && !strings.Contains(reply, ReasoningEnd)
}

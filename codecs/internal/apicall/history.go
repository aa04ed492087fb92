package apicall

import (
	"strings"

	"github.com/ortserve/ortserve/v2/jsontree"
)

// History makes a chat's messages, in the form that hooks and templates read,
// of an API's items. Those of one role in a row are one turn, since many
// templates want the roles to alternate.
type History struct {
	messages []any
	// The turn that is open has a role.
	role             string
	texts, reasoning []string
	calls            []any
}

func (h *History) turnTo(role string) {
	if role == h.role {
		return
	}
	if h.role != "" {
		message := map[string]any{"role": h.role, "content": strings.Join(h.texts, "\n\n")}
		if h.reasoning != nil {
			message["reasoning_content"] = strings.Join(h.reasoning, "\n\n")
		}
		if h.calls != nil {
			message["tool_calls"] = h.calls
		}
		h.messages = append(h.messages, message)
	}
	*h = History{messages: h.messages, role: role}
}

// Say adds a message. Its parts are joined as a chat completion's are.
func (h *History) Say(role string, parts ...string) {
	if h.turnTo(role); len(parts) > 1 || len(parts) == 1 && parts[0] != "" {
		h.texts = append(h.texts, strings.Join(parts, "\n"))
	}
}

// Reason adds the assistant's reasoning, if there is any.
func (h *History) Reason(text string) {
	if text != "" {
		h.turnTo("assistant")
		h.reasoning = append(h.reasoning, text)
	}
}

// Call adds the assistant's call, whose arguments are JSON text.
func (h *History) Call(id, name, arguments string) {
	h.turnTo("assistant")
	h.calls = append(h.calls, map[string]any{"id": id, "type": "function", "function": map[string]any{"name": name, "arguments": arguments}})
}

// Answer adds the result of a call.
func (h *History) Answer(id, text string) {
	h.turnTo("")
	h.messages = append(h.messages, map[string]any{"role": "tool", "tool_call_id": id, "content": text})
}

// Messages ends the last turn.
func (h *History) Messages() []any {
	h.turnTo("")
	return h.messages
}

// Function is a tool as the parameter tools has it. schema may be nil.
func Function(name, description string, schema jsontree.Object, isStrict bool) jsontree.Object {
	function := jsontree.Object{}.With("name", name)
	if description != "" {
		function = function.With("description", description)
	}
	if schema != nil {
		function = function.With("parameters", schema)
	}
	if isStrict {
		function = function.With("strict", true)
	}
	return jsontree.Object{}.With("type", "function").With("function", function)
}

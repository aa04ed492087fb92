package codecs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/internal/quote"
	v2 "github.com/ortserve/ortserve/v2"
)

// ChatRenderer is a [Generator] that can make a prompt of a chat.
type ChatRenderer interface {
	RenderChat(ctx context.Context, chat Chat) (ChatPrompt, error)
	// CheckConstraint fails if Generate could not enforce the constraint, so that
	// a tool is refused before a reply has begun.
	CheckConstraint(ctx context.Context, constraint Constraint) error
}

// Chat is a validated conversation. Its parts are JSON text, which keeps the
// order of keys for the template to print. One that was not sent is nil.
type Chat struct {
	// Messages is a list of objects, each with a role and a string for content.
	Messages  json.RawMessage
	Tools     json.RawMessage
	Documents json.RawMessage
	// Variables are the template's own, such as enable_thinking.
	Variables map[string]json.RawMessage

	AddGenerationPrompt  bool
	ContinueFinalMessage bool
}

// ChatPrompt is a rendered chat.
type ChatPrompt struct {
	// Text has its own special tokens.
	Text  string
	Calls CallFormat
}

// maxChatValues bounds JSON that arrives in a string, as a transport bounds a body.
const maxChatValues = 1 << 18

var chatParameters = []parameter{
	{
		name: "add_generation_prompt",
		kind: booleanKind, tasks: generative,
		description: "Ends a chat's prompt with the start of the assistant's turn. Unset, it does unless continue_final_message is true.",
	},
	{
		name: "continue_final_message",
		kind: booleanKind, tasks: generative,
		description: "Continues a chat's last message instead of answering it.",
	},
	{
		name: "chat_template_kwargs",
		kind: kind{"an object of the template's variables", boxed(decodeVariables), objectOrText}, tasks: generative,
		description: "More variables for the chat template, such as enable_thinking.",
	},
	{
		name: "documents",
		kind: kind{"a list of objects", boxed(decodeObjects), objectsOrText}, keepsList: true, tasks: generative,
		description: "Sources for a chat template that shows them.",
	},
	{
		name: "tools",
		kind: kind{"a list of tools, as OpenAI describes them", boxed(decodeTools), objectsOrText}, keepsList: true, tasks: generative,
		description: "Functions that the model may call in a chat.",
	},
	{
		name: "tool_choice",
		kind: kind{"none, auto, required or a function's name", boxed(decodeToolChoice), objectOrText}, tasks: generative,
		description: "Whether the model calls a tool, and which. Unset is auto.",
	},
	{
		name: "parallel_tool_calls",
		kind: booleanKind, tasks: generative,
		description: "False allows one call at most.",
	},
}

func objectsOrText(object) object {
	return object{"oneOf": []any{typed("array", object{"items": typed("object", nil)}), typed("string", nil)}}
}

// chatCall is a chat, and what its reply may do with tools.
type chatCall struct {
	Chat
	toolRules
}

// resolveChat is nil for a request that has texts.
func resolveChat(req *Request, requested, merged values, report *report) (*chatCall, error) {
	if req.Messages == nil {
		for _, p := range chatParameters {
			if requested.has(p.name) {
				report.warn("%s had no effect: it applies to messages, and this request has texts", p.name)
			}
		}
		return nil, nil
	}
	if len(req.Inputs) > 0 {
		return nil, v2.Errorf(v2.Invalid, "the request has both texts and messages: send one or the other")
	}
	messages, err := encodeMessages(req.Messages)
	if err != nil {
		return nil, v2.Errorf(v2.Invalid, "%w", err)
	}
	continues := valueOf[bool](merged, "continue_final_message")
	call := &chatCall{Chat: Chat{
		Messages:             messages,
		Documents:            listOf(valueOf[[]json.RawMessage](merged, "documents")),
		Variables:            valueOf[map[string]json.RawMessage](merged, "chat_template_kwargs"),
		AddGenerationPrompt:  merged["add_generation_prompt"] != false && !continues,
		ContinueFinalMessage: continues,
	}}
	if continues && valueOf[bool](requested, "add_generation_prompt") {
		return nil, v2.Errorf(v2.Invalid, "continue_final_message cannot be combined with add_generation_prompt: set one of them")
	}
	if call.toolRules, call.Tools, err = resolveTools(merged); err != nil {
		return nil, v2.Errorf(v2.Invalid, "%w", err)
	}
	return call, nil
}

// prepare gives the prompt, and the generator that holds the reply to the rules.
func (c *chatCall) prepare(ctx context.Context, g Generator) ([]string, Generator, error) {
	renderer, ok := g.(ChatRenderer)
	if !ok {
		return nil, nil, v2.Errorf(v2.Invalid, "this model has no chat template: send a text in place of messages")
	}
	prompt, err := renderer.RenderChat(ctx, c.Chat)
	if err != nil || len(c.callable) == 0 {
		return []string{prompt.Text}, g, err
	}
	if err := renderer.CheckConstraint(ctx, c.constraint(prompt.Calls.ArgumentsKey)); err != nil {
		return nil, nil, fmt.Errorf("tools: %w", err)
	}
	return []string{prompt.Text}, toolGenerator{g, c.toolRules, prompt.Calls}, nil
}

func listOf(items []json.RawMessage) json.RawMessage {
	if len(items) == 0 {
		return nil
	}
	list, _ := json.Marshal(items) // Each is JSON already.
	return list
}

// jsonText keeps JSON that came as text, and so the order of its keys.
func jsonText(raw any) (json.RawMessage, error) {
	text, isText := raw.(string)
	if !isText {
		return json.Marshal(inUsualOrder(raw))
	}
	if strings.TrimSpace(text) == "" {
		return json.RawMessage("null"), nil
	}
	if _, err := parseEmbeddedJSON(text, maxChatValues); err != nil {
		return nil, err
	}
	return bytes.TrimSpace([]byte(text)), nil
}

// usualKeys are in the order that messages, calls and tools are written in.
var usualKeys = []string{"role", "id", "type", "function", "name", "title", "description", "content", "arguments", "parameters", "properties", "required"}

// inUsualOrder stands in for the order of keys, which a map has lost.
func inUsualOrder(value any) any {
	if items, ok := value.([]any); ok {
		return convertAll(items, inUsualOrder)
	}
	members, ok := asObject(value)
	if !ok {
		return value
	}
	ordered := make(object, len(members))
	for name, member := range members {
		ordered[name] = inUsualOrder(member)
	}
	if properties, ok := ordered["properties"].(orderedObject); ok {
		properties.first, _ = decodeList(members["required"], decodeString)
		ordered["properties"] = properties
	}
	return orderedObject{ordered, usualKeys}
}

// decodeObjects reads a list of objects. It, or each of them, may be JSON text.
func decodeObjects(raw any) (objects []json.RawMessage, _ error) {
	items, isList := raw.([]any)
	if !isList {
		items = []any{raw}
	}
	for _, item := range items {
		text, err := jsonText(item)
		if err != nil {
			return nil, err
		}
		var several []json.RawMessage
		if json.Unmarshal(text, &several) != nil {
			several = []json.RawMessage{text}
		}
		if objects = append(objects, several...); len(objects) > maxEmbeddedValues {
			return nil, fmt.Errorf("more than %d were sent", maxEmbeddedValues)
		}
	}
	if slices.ContainsFunc(objects, func(text json.RawMessage) bool { return text[0] != '{' }) {
		return nil, errWrongKind
	}
	return objects, nil
}

func decodeVariables(raw any) (variables map[string]json.RawMessage, _ error) {
	text, err := jsonText(raw)
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(text, &variables) != nil {
		return nil, errWrongKind
	}
	for _, name := range []string{"messages", "tools", "documents", "add_generation_prompt", "continue_final_message"} {
		if variables[name] != nil {
			return nil, fmt.Errorf("%s has a place of its own; move it out of this object", name)
		}
	}
	return variables, nil
}

func encodeMessages(messages []any) (json.RawMessage, error) {
	if len(messages) == 0 {
		return nil, errors.New("messages: send at least one")
	}
	checked := make([]any, len(messages))
	for i, message := range messages {
		var err error
		if checked[i], err = checkMessage(message); err != nil {
			return nil, fmt.Errorf("messages[%d]%w", i, err)
		}
	}
	return jsonText(checked)
}

// checkMessage drops empty members, since templates ask only whether a key is
// there. Its errors start with the rest of the path.
func checkMessage(raw any) (object, error) {
	sent, ok := asObject(raw)
	if !ok {
		return nil, fmt.Errorf(": must be an object with a role and content, not %s", quote.Value(raw))
	}
	message := maps.Clone(sent)
	maps.DeleteFunc(message, func(_ string, member any) bool { return member == nil })
	if role, _ := message["role"].(string); role == "" {
		return nil, fmt.Errorf(".role: must be a name such as system, user or assistant, not %s", quote.Value(message["role"]))
	}
	for _, name := range []string{"audio", "function_call"} {
		if message[name] != nil {
			return nil, fmt.Errorf(".%s: this is not supported; send content or tool_calls", name)
		}
	}
	calls, isList := message["tool_calls"].([]any)
	if !isList && message["tool_calls"] != nil {
		return nil, fmt.Errorf(".tool_calls: must be a list, not %s", quote.Value(message["tool_calls"]))
	} else if len(calls) == 0 {
		delete(message, "tool_calls")
	}
	for i, call := range calls {
		members, _ := asObject(call)
		function, _ := asObject(members["function"])
		if name, _ := function["name"].(string); name == "" {
			return nil, fmt.Errorf(".tool_calls[%d]: must be an object whose function has a name and arguments", i)
		}
	}
	if message["content"] == nil && message["role"] == "assistant" {
		message["content"] = ""
	}
	var err error
	message["content"], err = contentText(message["content"])
	return message, err
}

// contentText joins parts, since a text model's template takes a string.
func contentText(content any) (string, error) {
	parts, isList := content.([]any)
	if text, isText := content.(string); isText {
		return text, nil
	} else if !isList {
		return "", fmt.Errorf(".content: must be a string or a list of text parts, not %s", quote.Value(content))
	}
	texts := make([]string, len(parts))
	for i, raw := range parts {
		part, _ := asObject(raw)
		kind, _ := part["type"].(string)
		if kind != "" && kind != "text" && kind != "refusal" {
			return "", fmt.Errorf(".content[%d]: a part of type %s is not supported, because this model reads only text", i, quote.Value(kind))
		}
		var isText bool
		if texts[i], isText = part[kind].(string); !isText {
			return "", fmt.Errorf(`.content[%d]: must be a part such as {"type": "text", "text": "Hello"}`, i)
		}
	}
	return strings.Join(texts, "\n"), nil
}

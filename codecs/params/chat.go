package params

import (
	"encoding/json"
	"fmt"
	"slices"
)

// MaxChatValues bounds JSON that arrives in a string, as a transport bounds a body.
const MaxChatValues = 1 << 19

// Chat has the parameters of a request that has messages.
var Chat = []Parameter{
	{
		Name: "add_generation_prompt",
		kind: booleanKind, Tasks: generative,
		Description: "Ends a chat's prompt with the start of the assistant's turn. Unset, it does unless continue_final_message is true.",
	},
	{
		Name: "continue_final_message",
		kind: booleanKind, Tasks: generative,
		Description: "Continues a chat's last message instead of answering it.",
	},
	{
		Name: "chat_template_kwargs",
		kind: kind{"an object of the template's variables", boxed(decodeVariables), objectOrText}, Tasks: generative,
		Description: "More variables for the chat template, such as enable_thinking.",
	},
	{
		Name: "reasoning_effort",
		kind: choiceKind("none", "minimal", "low", "medium", "high", "xhigh", "max"), Tasks: generative,
		Description: "Goes to the chat template, with enable_thinking false for none and true otherwise. chat_template_kwargs may replace both.",
	},
	{
		Name: "documents",
		kind: kind{"a list of objects", boxed(decodeObjects), objectsOrText}, KeepsList: true, Tasks: generative,
		Description: "Sources for a chat template that shows them.",
	},
	{
		Name: "tools",
		kind: kind{"a list of tools, as OpenAI describes them", boxed(decodeTools), objectsOrText}, KeepsList: true, Tasks: generative,
		Description: "Functions that the model may call in a chat.",
	},
	{
		Name: "tool_choice",
		kind: kind{"none, auto, required or a function's name", boxed(decodeToolChoice), objectOrText}, Tasks: generative,
		Description: "Whether the model calls a tool, and which. Unset is auto.",
	},
	{
		Name: "parallel_tool_calls",
		kind: booleanKind, Tasks: generative,
		Description: "False allows one call at most.",
	},
}

func objectsOrText(object) object {
	return object{"oneOf": []any{typed("array", object{"items": typed("object", nil)}), typed("string", nil)}}
}

// usualKeys are in the order that messages, calls and tools are written in.
var usualKeys = []string{"role", "id", "type", "function", "name", "title", "description", "content", "arguments", "parameters", "properties", "required"}

// JSONText keeps JSON that came as text, and so the order of its keys.
func JSONText(raw any) (json.RawMessage, error) {
	text, isText := raw.(string)
	if !isText {
		return appendJSON(nil, raw, usualKeys, usualKeys)
	}
	if text = trimJSON(text); text == "" {
		return json.RawMessage("null"), nil
	}
	if _, err := ParseEmbeddedJSON(text, MaxChatValues); err != nil {
		return nil, err
	}
	return json.RawMessage(text), nil
}

// decodeObjects reads a list of objects. It, or each of them, may be JSON text.
func decodeObjects(raw any) (objects []json.RawMessage, _ error) {
	items, isList := raw.([]any)
	if !isList {
		items = []any{raw}
	}
	for _, item := range items {
		text, err := JSONText(item)
		if err != nil {
			return nil, err
		}
		var several []json.RawMessage
		if json.Unmarshal(text, &several) != nil {
			several = []json.RawMessage{text}
		}
		if objects = append(objects, several...); len(objects) > MaxEmbeddedValues {
			return nil, fmt.Errorf("more than %d were sent", MaxEmbeddedValues)
		}
	}
	if slices.ContainsFunc(objects, func(text json.RawMessage) bool { return text[0] != '{' }) {
		return nil, errWrongKind
	}
	return objects, nil
}

func decodeVariables(raw any) (variables map[string]json.RawMessage, _ error) {
	text, err := JSONText(raw)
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

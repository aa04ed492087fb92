package params

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/v2/jsontree"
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
		Name: "enable_thinking",
		kind: booleanKind, Tasks: generative,
		Description: "Switches a model's reasoning on or off, whatever its chat template calls that. chat_template_kwargs may replace it.",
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

// ChatKeys are in the order that messages, calls and tools are usually written in.
var ChatKeys = []string{"role", "id", "type", "function", "name", "title", "description", "content", "arguments", "parameters", "properties", "required"}

var chatParser = jsontree.Parser{MaxValues: MaxChatValues}

// decodeObjects reads a list of objects. It, or each of them, may be JSON text.
func decodeObjects(raw any) (objects jsontree.Array, _ error) {
	parser := chatParser
	for _, item := range AsList(raw) {
		tree, err := decodeTree(item, parser, ChatKeys)
		if err != nil {
			return nil, err
		}
		several, isList := tree.(jsontree.Array)
		if !isList && tree != nil {
			several = jsontree.Array{tree}
		}
		if objects = append(objects, several...); len(objects) > MaxEmbeddedValues {
			return nil, fmt.Errorf("more than %d were sent", MaxEmbeddedValues)
		}
		// All the texts share one limit.
		if parser.MaxValues -= jsontree.SizeOf(tree).Values; parser.MaxValues < 1 {
			return nil, &jsontree.LimitError{Limit: MaxChatValues}
		}
	}
	for _, item := range objects {
		if _, isObject := item.(jsontree.Object); !isObject {
			return nil, errWrongKind
		}
	}
	return objects, nil
}

func decodeVariables(raw any) (jsontree.Object, error) {
	tree, err := decodeTree(raw, chatParser, ChatKeys)
	variables, isObject := tree.(jsontree.Object)
	if !isObject && tree != nil || err != nil {
		return nil, cmp.Or(err, errWrongKind)
	}
	for _, variable := range variables {
		if slices.Contains([]string{"messages", "tools", "documents", "add_generation_prompt", "continue_final_message"}, variable.Key) {
			return nil, fmt.Errorf("%s has a place of its own; move it out of this object", variable.Key)
		}
	}
	return variables, nil
}

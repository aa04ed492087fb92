package resolve

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/jsontree"
)

func resolveChat(call *GenerateCall, req *codecs.Request, requested, merged params.Values) error {
	if len(req.Inputs) > 0 {
		return v2.Errorf(v2.Invalid, "the request has both texts and messages: send one or the other")
	}
	messages, err := resolveMessages(req.Messages)
	if err != nil {
		return v2.Errorf(v2.Invalid, "%w", err)
	}
	continues := params.ValueOf[bool](merged, "continue_final_message")
	call.Chat = &codecs.Chat{
		Messages:             messages,
		Documents:            params.ValueOf[jsontree.Array](merged, "documents"),
		Variables:            templateVariables(requested, merged),
		AddGenerationPrompt:  merged["add_generation_prompt"] != false && !continues,
		ContinueFinalMessage: continues,
	}
	if continues && params.ValueOf[bool](requested, "add_generation_prompt") {
		return v2.Errorf(v2.Invalid, "continue_final_message cannot be combined with add_generation_prompt: set one of them")
	}
	if call.Tools, call.Chat.Tools, err = resolveTools(merged); err != nil {
		return v2.Errorf(v2.Invalid, "%w", err)
	}
	if len(call.Tools.Callable) > 0 && call.Options.NumBeams > 1 {
		return v2.Errorf(v2.Invalid, "num_beams cannot be combined with tools: set it to 1")
	}
	return nil
}

// templateVariables lets a request's reasoning_effort replace the variables of the defaults.
func templateVariables(requested, merged params.Values) jsontree.Object {
	given := params.ValueOf[jsontree.Object](merged, "chat_template_kwargs")
	effort := params.ValueOf[string](merged, "reasoning_effort")
	if effort == "" {
		return given
	}
	implied := jsontree.Object{}.With("reasoning_effort", effort).With("enable_thinking", effort != "none")
	if requested.Has("reasoning_effort") && !requested.Has("chat_template_kwargs") {
		return slices.Concat(given, implied)
	}
	return slices.Concat(implied, given)
}

func resolveMessages(messages []any) (jsontree.Array, error) {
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
	tree, err := params.TreeOf(checked, params.ChatKeys)
	list, _ := tree.(jsontree.Array)
	return list, err
}

// checkMessage drops empty members, since templates ask only whether a key is
// there. Its errors start with the rest of the path.
func checkMessage(raw any) (map[string]any, error) {
	sent, ok := params.AsObject(raw)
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
		members, _ := params.AsObject(call)
		function, _ := params.AsObject(members["function"])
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
		part, _ := params.AsObject(raw)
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

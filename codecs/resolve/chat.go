package resolve

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/v2/jsontree"
)

func resolveChat(call *GenerateCall, req *codecs.Request, requested, merged params.Values) error {
	if len(req.Inputs) > 0 {
		return codecs.Invalid("the request has both texts and messages: send one or the other")
	}
	messages, err := resolveMessages(req.Messages)
	if err != nil {
		return codecs.Invalid("%w", err)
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
		return codecs.Invalid("continue_final_message cannot be combined with add_generation_prompt: set one of them")
	}
	if call.Tools, call.Chat.Tools, err = resolveTools(merged); err != nil {
		return err
	}
	if len(call.Tools.Callable) > 0 && call.Options.NumBeams > 1 {
		return codecs.Invalid("num_beams cannot be combined with tools: set it to 1")
	}
	return nil
}

// templateVariables lets whatever a request says of thinking replace what the defaults say.
func templateVariables(requested, merged params.Values) jsontree.Object {
	given := params.ValueOf[jsontree.Object](merged, "chat_template_kwargs")
	if requested.Has("chat_template_kwargs") {
		return slices.Concat(thinkingVariables(merged), thinkingVariables(requested), given)
	}
	return slices.Concat(thinkingVariables(merged), given, thinkingVariables(requested))
}

func thinkingVariables(v params.Values) (variables jsontree.Object) {
	if effort := params.ValueOf[string](v, "reasoning_effort"); effort != "" {
		variables = variables.With("reasoning_effort", effort).With("enable_thinking", effort != "none")
	}
	if thinks, isSet := v["enable_thinking"].(bool); isSet {
		variables = variables.With("enable_thinking", thinks)
	}
	return variables
}

func resolveMessages(messages []any) (jsontree.Array, error) {
	if len(messages) == 0 {
		return nil, codecs.Refuse("messages", "send at least one")
	}
	checked := make([]any, len(messages))
	for i, message := range messages {
		var err error
		if checked[i], err = checkMessage(message, fmt.Sprintf("messages[%d]", i)); err != nil {
			return nil, err
		}
	}
	tree, err := params.TreeOf(checked, params.ChatKeys)
	list, _ := tree.(jsontree.Array)
	return list, err
}

// checkMessage drops empty members, since templates ask only whether a key is there.
func checkMessage(raw any, path string) (map[string]any, error) {
	sent, ok := params.AsObject(raw)
	if !ok {
		return nil, codecs.Refuse(path, "must be an object with a role and content, not %s", quote.Value(raw))
	}
	message := maps.Clone(sent)
	maps.DeleteFunc(message, func(_ string, member any) bool { return member == nil })
	if role, _ := message["role"].(string); role == "" {
		return nil, codecs.Refuse(path+".role", "must be a name such as system, user or assistant, not %s", quote.Value(message["role"]))
	}
	for _, name := range []string{"audio", "function_call"} {
		if message[name] != nil {
			return nil, codecs.Refuse(path+"."+name, "this is not supported; send content or tool_calls")
		}
	}
	calls, isList := message["tool_calls"].([]any)
	if !isList && message["tool_calls"] != nil {
		return nil, codecs.Refuse(path+".tool_calls", "must be a list, not %s", quote.Value(message["tool_calls"]))
	} else if len(calls) == 0 {
		delete(message, "tool_calls")
	}
	for i, call := range calls {
		members, _ := params.AsObject(call)
		function, _ := params.AsObject(members["function"])
		if name, _ := function["name"].(string); name == "" {
			return nil, codecs.Refuse(fmt.Sprintf("%s.tool_calls[%d]", path, i), "must be an object whose function has a name and arguments")
		}
	}
	if message["content"] == nil && message["role"] == "assistant" {
		message["content"] = ""
	}
	var err error
	message["content"], err = contentText(message["content"], path+".content")
	return message, err
}

// contentText joins parts, since a text model's template takes a string.
func contentText(content any, path string) (string, error) {
	parts, isList := content.([]any)
	if text, isText := content.(string); isText {
		return text, nil
	} else if !isList {
		return "", codecs.Refuse(path, "must be a string or a list of text parts, not %s", quote.Value(content))
	}
	texts := make([]string, len(parts))
	for i, raw := range parts {
		part, _ := params.AsObject(raw)
		kind, _ := part["type"].(string)
		if kind != "" && kind != "text" && kind != "refusal" {
			return "", codecs.Refuse(fmt.Sprintf("%s[%d]", path, i),
				"a part of type %s is not supported, because this model reads only text", quote.Value(kind))
		}
		var isText bool
		if texts[i], isText = part[kind].(string); !isText {
			return "", codecs.Refuse(fmt.Sprintf("%s[%d]", path, i), `must be a part such as {"type": "text", "text": "Hello"}`)
		}
	}
	return strings.Join(texts, "\n"), nil
}

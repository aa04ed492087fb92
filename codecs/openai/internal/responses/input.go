package responses

import (
	"strings"

	"github.com/ortserve/ortserve/codecs/internal/apicall"
)

// readInput makes the chat of instructions and input.
func readInput(c *apicall.Call, tools *toolbox) {
	var history apicall.History
	if instructions := c.Take("instructions").Text(); instructions != "" {
		history.Say("system", instructions)
	}
	input := c.Take("input")
	if text, isText := input.Value.(string); isText {
		history.Say("user", text)
	} else {
		for item := range input.Items() {
			readItem(item, &history, tools)
		}
	}
	// A request that goes on from an earlier one may have no input, and has another fault.
	continues := c.Body["previous_response_id"] != nil || c.Body["conversation"] != nil || c.Body["prompt"] != nil || c.Body["messages"] != nil
	if c.Request.Messages = history.Messages(); c.Request.Messages == nil && !continues && (input.Value != nil || !c.Info.HasHandler) {
		input.Refuse(`must be a text or a list of items, such as [{"role": "user", "content": "Hello"}]`)
	}
}

func readItem(item apicall.Node, history *apicall.History, tools *toolbox) {
	kind := item.Get("type").Text()
	if kind == "" && item.Get("role").Value == nil && item.Get("id").Value != nil {
		kind = "item_reference"
	}
	switch kind {
	case "message", "":
		role := item.Get("role")
		if name := role.Text(); name != "user" && name != "assistant" && name != "system" && name != "developer" {
			role.Refuse("must be user, assistant, system or developer, not %s", role.Quoted())
		}
		if calls := item.Get("tool_calls"); calls.Value != nil {
			calls.Refuse("this API has an item of type function_call for each")
		}
		history.Say(role.Text(), requiredTextOf(item.Get("content")))
	case "reasoning": // Only the model that wrote encrypted_content can read it.
		text := textOf(item.Get("content"))
		if text == "" {
			text = textOf(item.Get("summary"))
		}
		history.Reason(text)
	case "function_call":
		if item.Get("name").Text() == "" {
			item.Get("name").Refuse("is required, as a string")
		}
		history.Call(item.Get("call_id").RequiredText(), nameIn(item).flat(), item.Get("arguments").RequiredText())
	case "function_call_output":
		if id, output := item.Get("call_id").Text(), requiredTextOf(item.Get("output")); id != "" {
			history.Answer(id, output)
		} else { // Codex sends such news from a tool, and a template has no place for a result without its call.
			history.Say("user", "From the tool "+nameIn(item).flat()+":", output)
		}
	case "additional_tools":
		tools.add(item.Get("tools"))
	case "item_reference":
		item.Refuse("this server keeps no items; send the item itself, as most clients do when store is false")
	default:
		item.Refuse("an item of type %s is not supported; send a message, reasoning, function_call or function_call_output", item.Get("type").Quoted())
	}
}

func requiredTextOf(content apicall.Node) string {
	if content.Value == nil {
		content.Refuse("is required, as a string or a list of text parts")
	}
	return textOf(content)
}

// textOf joins parts as a chat completion does.
func textOf(content apicall.Node) string {
	if text, isText := content.Value.(string); isText {
		return text
	}
	var texts []string
	for part := range content.Items() {
		switch kind := part.Get("type"); kind.RequiredText() {
		case "input_text", "output_text", "reasoning_text", "summary_text", "text":
			texts = append(texts, part.Get("text").RequiredText())
		case "refusal":
			texts = append(texts, part.Get("refusal").RequiredText())
		default:
			part.Refuse("a part of type %s is not supported, because this model reads only text", kind.Quoted())
		}
	}
	return strings.Join(texts, "\n")
}

package anthropic

import (
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// isBillingHeader finds a block that Claude Code writes for Anthropic's accounts, and
// not for a model. It comes first and varies, so no prompt could reuse another.
// A block with more lines is one to which a proxy has joined the instructions.
func isBillingHeader(text string) bool {
	return strings.HasPrefix(text, "x-anthropic-billing-header:") && !strings.Contains(strings.TrimSpace(text), "\n")
}

// conversation reads the system prompt and the messages.
type conversation struct {
	apicall.History
	tools *toolbox
	// effort is the last that a system message set, if any did.
	effort *apicall.Node
	// isPrefilled says that the reply continues the last message.
	isPrefilled bool
}

func (v *conversation) read(c *apicall.Call) {
	v.readContent("system", c.Take("system"))
	sent := c.Take("messages")
	messages := slices.Collect(sent.Items())
	if len(messages) == 0 && (sent.Value != nil || !c.Info.HasHandler) {
		sent.Refuse(`must be a list of one or more, such as [{"role": "user", "content": "Hello"}]`)
	}
	lastOfUser := -1
	for i, message := range messages {
		if message.Get("role").Value == "user" {
			lastOfUser = i
		}
	}
	for i, message := range messages {
		v.readMessage(message, i < lastOfUser)
	}
	if c.Request.Messages = v.Messages(); len(c.Request.Messages) == 0 {
		return
	}
	switch last := c.Request.Messages[len(c.Request.Messages)-1].(map[string]any); {
	case last["role"] != "assistant":
	case last["tool_calls"] != nil:
		sent.Refuse("the last has a tool_use block; add a user's message with its tool_result")
	case last["content"] == "": // There is nothing to continue.
		c.Request.Messages = c.Request.Messages[:len(c.Request.Messages)-1]
	default:
		v.isPrefilled = true
		sent.Set("continue_final_message", true)
		c.Request.Names["continue_final_message"] = "the assistant's last message"
	}
}

// readMessage is told whether a user has spoken since.
func (v *conversation) readMessage(message apicall.Node, isPast bool) {
	role, content := message.Get("role"), message.Get("content")
	switch role.Text() {
	case "user", "assistant":
		// An assistant's own reply may have had no blocks.
		if blocks, isList := content.Value.(jsontree.Array); content.Value == nil || isList && len(blocks) == 0 && role.Value == "user" {
			content.Refuse("is required, as a string or a list of blocks")
		}
	case "system":
		config := message.Get("output_config")
		if effort := config.Get("effort"); effort.Value != nil {
			v.effort = &effort
		}
		config.IgnoreOthers("effort")
		if isPast && message.Get("clear_at").Value == "next_user_message" {
			return
		}
	default:
		role.Refuse("must be user, assistant or system, not %s", role.Quoted())
	}
	v.readContent(role.Text(), content)
}

func (v *conversation) readContent(role string, content apicall.Node) {
	if text, isText := content.Value.(string); isText {
		if text != "" || role != "system" {
			v.Say(role, text)
		}
		return
	}
	var texts []string
	for block := range content.Items() {
		switch kind := block.Get("type").RequiredText(); {
		case kind == "text":
			if text := block.Get("text").RequiredText(); role == "system" && isBillingHeader(text) {
				block.Ignore()
			} else {
				texts = append(texts, text)
			}
		case kind == "tool_result" && role == "user": // Results come before any text, as templates want them.
			v.Answer(block.Get("tool_use_id").RequiredText(), v.resultText(block))
		case kind == "tool_use" && role == "assistant":
			v.readCall(block)
		case kind == "thinking" && role == "assistant":
			v.Reason(thinkingOf(block.Get("thinking").Text(), block.Get("signature").Text()))
		case kind == "redacted_thinking" && role == "assistant": // Only the model that wrote it can read it.
		case kind == "tool_addition", kind == "tool_removal":
			v.tools.change(block.Get("tool"), kind == "tool_addition")
		default:
			refuseBlock(block, "a message of the "+role)
		}
	}
	if texts != nil {
		v.Say(role, texts...)
	}
}

func (v *conversation) readCall(block apicall.Node) {
	name := block.Get("name")
	if name.Text() == "" {
		name.Refuse("is required, as a string")
	}
	v.Call(block.Get("id").RequiredText(), name.Text(), jsontree.Text(block.Get("input").Object()))
}

func (v *conversation) resultText(result apicall.Node) string {
	content := result.Get("content")
	text, isText := content.Value.(string)
	if !isText {
		var texts []string
		for block := range content.Items() {
			switch block.Get("type").RequiredText() {
			case "text":
				texts = append(texts, block.Get("text").RequiredText())
			case "tool_reference":
				v.tools.setOffered(block.Get("tool_name"), true)
				texts = append(texts, "You can now call "+block.Get("tool_name").Text()+".")
			default:
				refuseBlock(block, "a tool's result")
			}
		}
		text = strings.Join(texts, "\n")
	}
	// Templates have no other way to say so.
	switch status := result.Get("status").Text(); {
	case result.Get("is_error").Flag(), status == "failed":
		return "Error: " + text
	case status == "running":
		return "Still running: " + text
	default:
		return text
	}
}

func refuseBlock(block apicall.Node, place string) {
	block.Refuse("a block of type %s is not supported in %s, where this model reads only text; send it as a text block", block.Get("type").Quoted(), place)
}

package chat

import (
	"context"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/text/chat/jinja"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse"
)

// These write what a model's own template leaves out.
var (
	toolsNote = mustCompile(`You can call these functions:
{% for tool in tools %}
{{ tool.function | default(tool) | tojson }}
{% endfor %}

To call one, reply with
<tool_call>
{"name": the function's name, "arguments": its arguments as a JSON object}
</tool_call>
Its result comes back in <tool_response>. If you need no function, just answer.`)

	functionsAsJSON = mustCompile(`{{ tools | map(attribute='function') | list | tojson }}`)
	asJSON          = mustCompile(`{{ value | tojson }}`)
	asKeywords      = mustCompile(`{% for key, item in value | items %}{{ key }}={{ item | tojson }}{{ ', ' if not loop.last }}{% endfor %}`)
)

func mustCompile(source string) *jinja.Template {
	compiled, err := jinja.Compile(source)
	if err != nil {
		panic(err)
	}
	return compiled
}

// showTools puts the tools where the template will show them.
func (c *conversation) showTools(ctx context.Context) error {
	switch {
	case c.variables["tools"] == nil:
		return nil
	case c.format.Family == parse.FamilyPhi && !strings.Contains(c.source, "tojson"):
		return c.giveToolsToSystem(ctx)
	case c.ignoresTools(ctx):
		c.format = c.format.Told()
		return c.addToolsNote(ctx)
	default:
		return nil
	}
}

// giveToolsToSystem is for Phi-4-mini, whose template reads them there, as text.
func (c *conversation) giveToolsToSystem(ctx context.Context) error {
	functions, err := functionsAsJSON.Render(ctx, c.variables, c.size.Bytes)
	if roleOf(c.messages[0]) != "system" {
		c.messages = slices.Insert(c.messages, 0, newMessage("system", "You are a helpful assistant with some tools."))
	}
	c.messages[0].Set("tools", functions)
	return err
}

// ignoresTools tries both ways, since a template may look for tools elsewhere.
func (c *conversation) ignoresTools(ctx context.Context) bool {
	if !c.Mentions("tools") {
		return true
	}
	tools := c.variables["tools"]
	c.variables["tools"] = nil
	without, err := c.render(ctx)
	c.variables["tools"] = tools
	with, _ := c.render(ctx)
	return err == nil && with == without
}

// addToolsNote uses the system message or, if the template takes none, the first.
func (c *conversation) addToolsNote(ctx context.Context) error {
	note, err := toolsNote.Render(ctx, c.variables, c.size.Bytes)
	if err != nil {
		return err
	}
	given, first := c.messages, c.messages[0]
	if roleOf(first) == "system" {
		first.Set("content", member[string](first, "content")+"\n\n"+note)
		return nil
	}
	c.messages = slices.Concat([]*jinja.Dict{newMessage("system", note)}, given)
	if text, _ := c.render(ctx); !strings.Contains(text, note) {
		c.messages = given
		first.Set("content", note+"\n\n"+member[string](first, "content"))
	}
	return nil
}

// spellOutCalls makes text of calls. For a model that knows no role for results,
// it makes one user's message of each run of them.
func (c *conversation) spellOutCalls(ctx context.Context) error {
	knowsRole := c.Mentions("tool") || slices.Contains([]parse.Family{parse.FamilyGranite, parse.FamilyPhi, parse.FamilyLFM}, c.format.Family)
	isResult := func(i int) bool {
		return i < len(c.messages) && roleOf(c.messages[i]) == "tool" && !knowsRole
	}
	var messages []*jinja.Dict
	var results []string
	for i, message := range c.messages {
		if isResult(i) {
			results = append(results, "<tool_response>\n"+member[string](message, "content")+"\n</tool_response>")
			if isResult(i + 1) {
				continue
			}
			message, results = newMessage("user", strings.Join(results, "\n")), nil
		} else if calls := callsOf(message); calls != nil {
			text, err := c.spell(ctx, calls)
			if err != nil {
				return err
			}
			message.Set("content", joinTexts("\n", member[string](message, "content"), text))
		}
		messages = append(messages, message)
	}
	c.messages = messages
	return nil
}

func (c *conversation) spell(ctx context.Context, calls []*jinja.Dict) (string, error) {
	style, write := c.format.Styles[0], asJSON
	if style.Notation == parse.Python {
		write = asKeywords
	} else if style.Notation != parse.JSON {
		style = c.format.Told().Styles[0]
	}
	var names, arguments []string
	for _, call := range calls {
		function := member[*jinja.Dict](call, "function")
		text, err := write.Render(ctx, map[string]any{"value": member[any](function, "arguments")}, c.size.Bytes)
		if err != nil {
			return "", err
		}
		names, arguments = append(names, member[string](function, "name")), append(arguments, text)
	}
	return style.Write(names, arguments), nil
}

func callsOf(message *jinja.Dict) []*jinja.Dict { return objectsIn(member[any](message, "tool_calls")) }

func joinTexts(separator string, texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), separator)
}

package chat

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat/jinja"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// These stand in where a model's template knows nothing of tools.
var (
	toolsNote = mustCompile(`You can call these functions:
{% for tool in tools %}
{{ tool.function | default(tool) | tojson }}
{% endfor %}

To call one, reply with
` + parse.CallStart + `
{"name": the function's name, "arguments": its arguments as a JSON object}
` + parse.CallEnd + `
Its result comes back in <tool_response>. If you need no function, just answer.`)

	callsAsText = mustCompile(`{{ message.content }}
{%- for call in message.tool_calls %}
{{ '\n' if message.content or not loop.first }}` + parse.CallStart + `
{{ {'name': call.function.name, 'arguments': call.function.arguments | default({})} | tojson }}
` + parse.CallEnd + `{% endfor %}`)
)

func mustCompile(source string) *jinja.Template {
	compiled, err := jinja.Compile(source)
	if err != nil {
		panic(err)
	}
	return compiled
}

// adapt respells what the template would otherwise drop or misread.
func (c *conversation) adapt(ctx context.Context) error {
	for _, message := range c.messages {
		if member[string](message, "role") == "developer" && !c.Mentions("developer") {
			message.Set("role", "system")
		}
		aliasReasoning(message)
	}
	if !c.Mentions("tool_calls") {
		if err := c.spellOutCalls(ctx); err != nil {
			return err
		}
	}
	if c.hasToolsNote = c.variables["tools"] != nil && c.ignoresTools(ctx); c.hasToolsNote {
		return c.addToolsNote(ctx)
	}
	return nil
}

// readArguments parses the JSON text that OpenAI's clients send, since templates expect an object.
func (c *conversation) readArguments(ctx context.Context) error {
	for _, message := range c.messages {
		for _, call := range objectsIn(member[any](message, "tool_calls")) {
			if err := c.parseArguments(ctx, member[*jinja.Dict](call, "function")); err != nil {
				return &codecs.FieldError{Field: "tool_calls", Cause: err}
			}
		}
	}
	return nil
}

// parseArguments leaves a text that is not JSON as it is.
func (c *conversation) parseArguments(ctx context.Context, function *jinja.Dict) error {
	text := member[string](function, "arguments")
	if err := c.expect(ctx, len(text), strings.Count(text, ",")+strings.Count(text, "[")+strings.Count(text, "{")); err != nil {
		return err
	}
	parser := jsontree.Parser{MaxValues: maxValues, RepeatsKeys: true}
	tree, err := parser.Tree([]byte(text))
	if err != nil {
		tree, err = parser.Tree([]byte(replaceHalfPairs(text)))
	}
	if err == nil {
		c.size.Values += jsontree.SizeOf(tree).Values
	}
	if passed, isLimit := errors.AsType[*jsontree.LimitError](err); isLimit && !passed.IsDepth || c.size.Values > maxValues {
		return errTooManyValues
	} else if err == nil {
		function.Set("arguments", jinja.ValueOf(tree))
	}
	return nil
}

// surrogates matches the escapes of a pair or of half of one, and steps over an escaped backslash.
var surrogates = regexp.MustCompile(`\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\\u[dD][89a-fA-F][[:xdigit:]]{2}|\\\\`)

// replaceHalfPairs mends what JavaScript writes for a text that was cut inside a character.
func replaceHalfPairs(text string) string {
	return surrogates.ReplaceAllStringFunc(text, func(escape string) string {
		if len(escape) == len(`\ufffd`) {
			return `\ufffd`
		}
		return escape
	})
}

// aliasReasoning puts a message's reasoning under both names that templates read.
func aliasReasoning(message *jinja.Dict) {
	for _, name := range []string{"reasoning_content", "thinking", "reasoning"} {
		if reasoning := member[any](message, name); reasoning != nil {
			if message.Set("reasoning_content", reasoning); member[any](message, "thinking") == nil {
				message.Set("thinking", reasoning)
			}
			return
		}
	}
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

func newMessage(role, content string) *jinja.Dict {
	message := &jinja.Dict{}
	message.Set("role", role)
	message.Set("content", content)
	return message
}

// spellOutCalls makes text of calls, and one user's message of each run of results.
func (c *conversation) spellOutCalls(ctx context.Context) error {
	isResult := func(i int) bool {
		return i < len(c.messages) && member[string](c.messages[i], "role") == "tool" && !c.Mentions("tool")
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
		} else if member[any](message, "tool_calls") != nil {
			text, err := callsAsText.Render(ctx, map[string]any{"message": message}, c.size.Bytes)
			if err != nil {
				return err
			}
			message.Set("content", text)
		}
		messages = append(messages, message)
	}
	c.messages = messages
	return nil
}

// addToolsNote uses the system message or, if the template takes none, the first.
func (c *conversation) addToolsNote(ctx context.Context) error {
	note, err := toolsNote.Render(ctx, c.variables, c.size.Bytes)
	if err != nil {
		return err
	}
	given, first := c.messages, c.messages[0]
	if member[string](first, "role") == "system" {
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

// callFormat reads from the template how the model was taught to call a tool.
func (c *conversation) callFormat() CallFormat {
	switch {
	case c.hasToolsNote:
		return CallFormat{Marker: parse.CallStart, Before: "\n", After: "\n" + parse.CallEnd, Unmarked: true}
	case strings.Contains(c.source, parse.CallStart):
		return CallFormat{Marker: parse.CallStart, Before: "\n", After: "\n" + parse.CallEnd}
	case strings.Contains(c.source, "[TOOL_CALLS]"):
		return CallFormat{Marker: "[TOOL_CALLS]", Before: "["}
	case strings.Contains(c.source, `"parameters": `):
		return CallFormat{Unmarked: true, ArgumentsKey: "parameters"}
	default:
		return CallFormat{Unmarked: true}
	}
}

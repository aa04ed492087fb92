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

// adapt respells what the template would otherwise drop or misread.
func (c *conversation) adapt(ctx context.Context) error {
	for _, message := range c.messages {
		if roleOf(message) == "developer" && !c.Mentions("developer") {
			message.Set("role", "system")
		}
		aliasReasoning(message)
	}
	c.switchThinking()
	switch c.format.Family {
	case parse.FamilyMistral:
		c.shortenCallIDs()
	case parse.FamilyLlama:
		c.splitCalls()
	}
	if !c.Mentions("tool_calls") {
		if err := c.spellOutCalls(ctx); err != nil {
			return err
		}
	}
	return c.showTools(ctx)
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

// parseArguments leaves a text that is not JSON as it is. Clients write none in several ways.
func (c *conversation) parseArguments(ctx context.Context, function *jinja.Dict) error {
	text, isText := member[any](function, "arguments").(string)
	if function != nil && (member[any](function, "arguments") == nil || isText && slices.Contains([]string{"", "null"}, strings.TrimSpace(text))) {
		text = "{}"
	}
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

func newMessage(role, content string) *jinja.Dict {
	message := &jinja.Dict{}
	message.Set("role", role)
	message.Set("content", content)
	return message
}

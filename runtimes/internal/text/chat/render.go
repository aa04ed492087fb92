package chat

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat/jinja"
	"github.com/ortserve/ortserve/runtimes/internal/turns/heavy"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// continueMark finds the end of the last message in the rendered chat. It is
// transformers' own, so that a template sees the same text.
const continueMark = "CONTINUE_FINAL_MESSAGE_TAG "

// maxValues bounds a chat, since a value takes far more memory than its text.
const maxValues = 1 << 19

var errTooManyValues = fmt.Errorf("the chat holds more than %d JSON values; shorten it", maxValues)

// Render makes a prompt of a chat.
func (t *Templates) Render(ctx context.Context, chat codecs.Chat) (prompt Prompt, err error) {
	err = heavy.Do(ctx, func(ctx context.Context) (err error) {
		prompt, err = t.render(ctx, chat)
		return err
	})
	if err != nil && ctx.Err() == nil {
		err = codecs.Invalid("%w", err)
	}
	return prompt, err
}

func (t *Templates) render(ctx context.Context, chat codecs.Chat) (prompt Prompt, err error) {
	c, err := t.open(ctx, chat, 0)
	if err != nil {
		return prompt, err
	}
	typed, err := c.typedControls(t.findControls)
	if err != nil {
		return prompt, err
	}
	if prompt.Text, err = c.prompt(ctx); err != nil || c.dropsLateSystem(prompt.Text) {
		if mended, text := t.renderMended(ctx, chat); mended != nil {
			c, prompt.Text, err = mended, text, nil
		} else if err != nil {
			return prompt, err
		}
	}
	prompt.Format = c.format
	if len(typed) > 0 {
		prompt.Literals, err = t.literals(ctx, chat, c.mends, prompt.Text, typed)
	}
	prompt.Text += c.missingTurn(prompt.Text)
	c.settleReasoning(&prompt, continuedText(chat))
	return prompt, err
}

// continuedText is what the caller has written of the reply.
func continuedText(chat codecs.Chat) string {
	if !chat.ContinueFinalMessage {
		return ""
	}
	last, _ := chat.Messages[len(chat.Messages)-1].(jsontree.Object)
	content, _ := last.Get("content").(string)
	return content
}

func (t *Templates) open(ctx context.Context, chat codecs.Chat, mends int) (*conversation, error) {
	chosen, err := t.choose(chat.Tools != nil)
	if err != nil {
		return nil, err
	}
	c := &conversation{template: *chosen, variables: map[string]any{}, continues: chat.ContinueFinalMessage, mends: mends}
	return c, c.read(ctx, chat, t.specialTokens)
}

func (c *conversation) prompt(ctx context.Context) (string, error) {
	for _, mend := range mends[:c.mends] {
		mend(ctx, c)
	}
	if err := c.adapt(ctx); err != nil {
		return "", err
	}
	if c.continues {
		return c.renderOpen(ctx)
	}
	return c.render(ctx)
}

// conversation is one chat on its way through a template.
type conversation struct {
	template
	messages  []*jinja.Dict
	variables map[string]any
	// size is that of the variables. Its values include those of parsed arguments.
	size      jsontree.Size
	continues bool
	// mends is how many of them apply.
	mends int
}

func (c *conversation) read(ctx context.Context, chat codecs.Chat, specialTokens map[string]string) error {
	for name, token := range specialTokens {
		c.variables[name] = token
	}
	variables := chat.AllVariables()
	if c.size = jsontree.SizeOf(variables); c.size.Values > maxValues {
		return codecs.Refuse("messages", "%w", errTooManyValues)
	}
	if err := c.expect(ctx, 0, 0); err != nil {
		return err
	}
	c.variables["tools"], c.variables["documents"] = nil, nil
	for _, variable := range variables {
		c.variables[variable.Key] = jinja.ValueOf(variable.Value)
	}
	c.variables["add_generation_prompt"] = chat.AddGenerationPrompt
	if c.messages = objectsIn(c.variables["messages"]); len(c.messages) == 0 {
		return codecs.Refuse("messages", "send at least one")
	}
	if chat.Documents != nil && !c.Mentions("documents") {
		return codecs.Refuse("documents", "this model's chat template does not show them; put them in a message")
	}
	return c.readArguments(ctx)
}

// expect declares heavy work before so much more is read, since reading cannot be interrupted.
func (c *conversation) expect(ctx context.Context, bytes, values int) error {
	const valueBytes, lightBytes = 128, 2 << 20
	if c.size.Bytes+bytes+valueBytes*(c.size.Values+values) > lightBytes {
		return heavy.Declare(ctx)
	}
	return nil
}

func objectsIn(list any) (objects []*jinja.Dict) {
	items, _ := list.([]any)
	for _, item := range items {
		if object, ok := item.(*jinja.Dict); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

// member is zero where the key is missing or holds another type.
func member[T any](object *jinja.Dict, key string) T {
	value, _ := object.Get(key)
	typed, _ := value.(T)
	return typed
}

func (c *conversation) render(ctx context.Context) (string, error) {
	messages := make([]any, len(c.messages))
	for i, message := range c.messages {
		messages[i] = message
	}
	c.variables["messages"] = messages
	text, err := c.Render(ctx, c.variables, c.size.Bytes)
	if failure, ok := errors.AsType[*jinja.Error](err); ok && failure.Raised {
		return "", codecs.Refuse("messages", "the model's chat template refuses them: %s", failure.Message)
	} else if ok {
		return "", fmt.Errorf("the model's chat template failed on these messages: %w", err)
	}
	return text, err
}

// renderOpen ends the prompt where the last message's content ends.
func (c *conversation) renderOpen(ctx context.Context) (string, error) {
	last := c.messages[len(c.messages)-1]
	content := member[string](last, "content")
	last.Set("content", content+continueMark)
	text, err := c.render(ctx)
	if err != nil {
		return "", err
	}
	end := strings.LastIndex(text, strings.TrimSpace(continueMark))
	switch {
	case end < 0 || !strings.Contains(text, strings.TrimSpace(content)):
		return "", codecs.Refuse("continue_final_message", "this model's chat template leaves out some of the last message")
	case strings.HasPrefix(text[end:], continueMark):
		return text[:end], nil
	default: // The template trims each message.
		return strings.TrimRightFunc(text[:end], unicode.IsSpace), nil
	}
}

package chat

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat/jinja"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse"
)

// Agents send histories that were written for other models, and that some templates refuse.

// mends are for a chat on which its template fails, or of which it drops instructions, the mildest first.
// Each reports whether it changed anything.
var mends = []func(context.Context, *conversation) bool{wrapArguments, moveSystemMessages, alternateTurns, describeSchemas}

// renderMended adds one mend after another. Its conversation is nil if none helps.
func (t *Templates) renderMended(ctx context.Context, chat codecs.Chat) (*conversation, string) {
	trial, err := t.open(ctx, chat, 0)
	if err != nil || !trial.isAnAgents() {
		return nil, ""
	}
	for i, mend := range mends {
		if !mend(ctx, trial) {
			continue
		}
		if c, err := t.open(ctx, chat, i+1); err == nil {
			if text, err := c.prompt(ctx); err == nil && !c.dropsLateSystem(text) {
				return c, text
			}
		}
	}
	return nil, ""
}

// isAnAgents is false of a plain chat, whose caller can follow the template's rules.
func (c *conversation) isAnAgents() bool {
	return c.variables["tools"] != nil || slices.ContainsFunc(c.messages, func(message *jinja.Dict) bool {
		return callsOf(message) != nil || roleOf(message) == "developer"
	})
}

// dropsLateSystem looks for the last of the system's messages that do not start the chat.
func (c *conversation) dropsLateSystem(prompt string) bool {
	for _, message := range slices.Backward(c.messages[1:]) {
		if isSystem(message) {
			return !strings.Contains(prompt, strings.TrimSpace(member[string](message, "content")))
		}
	}
	return false
}

func isSystem(message *jinja.Dict) bool {
	return roleOf(message) == "system" || roleOf(message) == "developer"
}

func roleOf(message *jinja.Dict) string { return member[string](message, "role") }

// wrapArguments makes an object of any that are not one, such as those of a call that was cut off.
func wrapArguments(_ context.Context, c *conversation) (changed bool) {
	for _, message := range c.messages {
		for _, call := range callsOf(message) {
			if function := member[*jinja.Dict](call, "function"); function != nil && member[*jinja.Dict](function, "arguments") == nil {
				wrapped := &jinja.Dict{}
				wrapped.Set("arguments", member[any](function, "arguments"))
				function.Set("arguments", wrapped)
				changed = true
			}
		}
	}
	return changed
}

// moveSystemMessages joins those that start the chat, and gives later ones to the user.
func moveSystemMessages(_ context.Context, c *conversation) (changed bool) {
	isLeading := true
	for i, message := range c.messages {
		changed = changed || isSystem(message) && i > 0
		if isLeading = isLeading && isSystem(message); isLeading {
			message.Set("role", "system")
		} else if isSystem(message) {
			message.Set("role", "user")
		}
	}
	c.joinRuns("system")
	return changed
}

// alternateTurns also gives the assistant an empty turn between a result and the user's next message.
func alternateTurns(_ context.Context, c *conversation) bool {
	changed := c.joinRuns("user", "assistant")
	var messages []*jinja.Dict
	for i, message := range c.messages {
		if i > 0 && roleOf(message) == "user" && roleOf(c.messages[i-1]) == "tool" {
			messages, changed = append(messages, newMessage("assistant", "")), true
		}
		messages = append(messages, message)
	}
	c.messages = messages
	return changed
}

// joinRuns makes one message of those in a row that have one of these roles. A message with calls ends its run.
func (c *conversation) joinRuns(roles ...string) (changed bool) {
	var messages []*jinja.Dict
	var texts []string
	for i, message := range c.messages {
		texts = append(texts, member[string](message, "content"))
		if role := roleOf(message); i+1 < len(c.messages) && roleOf(c.messages[i+1]) == role && slices.Contains(roles, role) && callsOf(message) == nil {
			changed = true
			continue
		}
		message.Set("content", joinTexts("\n\n", texts...))
		messages, texts = append(messages, message), nil
	}
	c.messages = messages
	return changed
}

// describeSchemas is for a template that walks each schema, and fails on some.
// It shows them as text in the tools' descriptions.
func describeSchemas(ctx context.Context, c *conversation) (changed bool) {
	for _, tool := range objectsIn(c.variables["tools"]) {
		function := member[*jinja.Dict](tool, "function")
		schema, err := asJSON.Render(ctx, map[string]any{"value": member[any](function, "parameters")}, c.size.Bytes)
		if function == nil || err != nil {
			continue
		}
		anyObject := &jinja.Dict{}
		anyObject.Set("type", "object")
		anyObject.Set("properties", &jinja.Dict{})
		function.Set("parameters", anyObject)
		function.Set("description", joinTexts("\n", member[string](function, "description"), "Its parameters, as a JSON Schema: "+schema))
		changed = true
	}
	return changed
}

var mistralID = regexp.MustCompile(`^[[:alnum:]]{9}$`)

// shortenCallIDs gives ids the only form that Mistral's templates take. A result with none answers the next call.
func (c *conversation) shortenCallIDs() {
	shorten := func(object *jinja.Dict, key, spare string) string {
		id := member[string](object, key)
		if id == "" {
			id = spare
		}
		if !mistralID.MatchString(id) {
			sum := sha256.Sum256([]byte(id))
			id = base32.StdEncoding.EncodeToString(sum[:])[:9]
		}
		object.Set(key, id)
		return id
	}
	var unanswered []string
	for i, message := range c.messages {
		if roleOf(message) == "tool" {
			unanswered = append(unanswered, "")
			shorten(message, "tool_call_id", unanswered[0])
			unanswered = unanswered[1:]
			continue
		}
		unanswered = nil
		for j, call := range callsOf(message) {
			unanswered = append(unanswered, shorten(call, "id", strconv.Itoa(i)+"."+strconv.Itoa(j)))
		}
	}
}

// splitCalls gives each call a message, and then its result, since Llama's templates take one call at a time.
func (c *conversation) splitCalls() {
	var messages []*jinja.Dict
	for i := 0; i < len(c.messages); i++ {
		message, calls := c.messages[i], callsOf(c.messages[i])
		if len(calls) < 2 {
			messages = append(messages, message)
			continue
		}
		first := i + 1
		for i+1 < len(c.messages) && roleOf(c.messages[i+1]) == "tool" {
			i++
		}
		results := inOrderOfCalls(c.messages[first:i+1], calls)
		for j, call := range calls {
			message.Set("tool_calls", []any{call})
			messages, message = append(messages, message), newMessage("assistant", "")
			if j < len(results) {
				messages = append(messages, results[j])
			}
		}
		messages = append(messages, results[min(len(calls), len(results)):]...)
	}
	c.messages = messages
}

func inOrderOfCalls(results, calls []*jinja.Dict) []*jinja.Dict {
	places := map[string]int{}
	for i, call := range calls {
		places[member[string](call, "id")] = i
	}
	return slices.SortedStableFunc(slices.Values(results), func(a, b *jinja.Dict) int {
		return places[member[string](a, "tool_call_id")] - places[member[string](b, "tool_call_id")]
	})
}

// missingTurn opens the model's turn for Gemma 4. After the results of a message
// that has both content and calls, its templates end the turn and start no other.
func (c *conversation) missingTurn(prompt string) string {
	if c.format.Family == parse.FamilyGemma && c.variables["add_generation_prompt"] == true && strings.HasSuffix(prompt, "<turn|>\n") {
		return "<|turn>model\n"
	}
	return ""
}

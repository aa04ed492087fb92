package codecs_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// chatCall is the call that a chat makes. With null for messages, it sends a text.
func chatCall(t *testing.T, messages, parameters string) (resolve.GenerateCall, *codecs.Result, error) {
	t.Helper()
	parsed, err := v2.ParseJSON([]byte("[" + messages + ", {" + parameters + "}]"))
	require.NoError(t, err)
	request := &codecs.Request{Parameters: parsed.([]any)[1].(map[string]any)}
	if request.Messages, _ = parsed.([]any)[0].([]any); request.Messages == nil {
		request.Inputs = codecs.PartsOf("text")
	}
	g := scriptedGenerator{}
	result, err := g.model(t, resolve.Config{}).Respond(t.Context(), request, nil)
	return *cmp.Or(g.call, &resolve.GenerateCall{}), result, err
}

func treeOf[T any](t *testing.T, text string) T {
	t.Helper()
	tree, err := jsontree.Parser{}.Tree([]byte(text))
	require.NoError(t, err)
	return tree.(T)
}

const (
	greeting = `[{"role": "user", "content": "Hi"}]`
	oneTool  = `"tools": [{"type": "function", "function": {"name": "f"}}]`
)

func TestMessagesReachTheTemplateTidied(t *testing.T) {
	call, result, err := chatCall(t, `[
		{"content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}], "role": "user", "tool_calls": [], "name": null},
		{"role": "assistant", "content": null, "tool_calls": [{"function": {"arguments": "{}", "name": "f"}, "id": "1"}]}]`,
		`"chat_template_kwargs": "{\"x\": {\"z\": 1, \"a\": 2}}", "tools": [{"function": {"parameters":
			{"required": ["z", "a"], "properties": {"a": {}, "z": {}}, "type": "object"}, "name": "f"}, "type": "function"}]`)
	require.NoError(t, err)
	assert.Equal(t, codecs.Chat{
		Messages: treeOf[jsontree.Array](t, `[{"role":"user","content":"a\nb"},`+
			`{"role":"assistant","content":"","tool_calls":[{"id":"1","function":{"name":"f","arguments":"{}"}}]}]`),
		Tools: treeOf[jsontree.Array](t, `[{"type":"function","function":{"name":"f","parameters":`+
			`{"type":"object","properties":{"z":{},"a":{}},"required":["z","a"]}}}]`),
		Variables:           treeOf[jsontree.Object](t, `{"x": {"z": 1, "a": 2}}`),
		AddGenerationPrompt: true,
	}, *call.Chat)
	assert.True(t, result.Options.NoSpecialTokens)
}

func TestChatOptionsThatCannotApply(t *testing.T) {
	_, result, err := chatCall(t, "null", oneTool)
	require.NoError(t, err)
	assert.Equal(t, []string{"tools had no effect: it applies to messages, and this request has texts"}, result.Warnings)

	for parameters, want := range map[string]string{
		`"continue_final_message": true, "add_generation_prompt": true`:                                                         "cannot be combined",
		`"tools": [{"function": {"name": "f"}}, {"function": {"name": "f"}}]`:                                                   "two functions are named f",
		`"tools": [{"function": {"name": "a\"b"}}]`:                                                                             "letters, digits",
		`"tools": [{"function": {"name": "f", "parameters": 1}}]`:                                                               "a JSON Schema object",
		`"tools": [{"function": {"name": "f", "strict": true, "parameters": {"title": "` + strings.Repeat("a", 1<<18) + `"}}}]`: "the strict schemas'",
		`"tools": [1]`:               "must be a list of tools",
		`"num_beams": 2, ` + oneTool: "cannot be combined with tools",
	} {
		_, _, err := chatCall(t, greeting, parameters)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}
}

func TestSeveralChatsInOneInputAreRefused(t *testing.T) {
	input := v2.NewBytesTensor("messages", []int64{2}, []string{greeting, greeting})
	assert.Contains(t, refusal(t, resolve.Config{}, &v2.InferRequest{Inputs: []v2.Tensor{input}}), "several chats")
}

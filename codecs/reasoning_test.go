package codecs

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnOpenerInReasoningStartsNoCall(t *testing.T) {
	tagged := CallFormat{Marker: "<tool_call>", Before: "\n", After: "\n</tool_call>"}
	const mention, call = "<think>|No |<tool_call>", "<tool_call>\n{}\n</tool_call>"
	for want, c := range map[string]struct {
		parameters string
		scripts    []string
	}{
		"<think>No <tool_call> is needed.</think>Hi.": {``, []string{mention, " is needed.|</think>|Hi."}},
		"<think>No <tool_call>?</think>" + call:       {``, []string{mention, "?|</think>|<tool_call>", "{}", ""}},
		"Say <think>" + call:                          {``, []string{"Say |<think>|<tool_call>", "{}", ""}},
		"<think>No <tool_call>":                       {`, "max_tokens": 3`, []string{mention}},
		"1":                                           {`, "regex": "1"`, []string{mention, "</think>|Hi.", "1"}},
	} {
		model := &scriptedChat{format: tagged, scripts: c.scripts}
		result, err := model.respond(t, greeting, oneTool+c.parameters, nil)
		require.NoError(t, err)
		assert.Equal(t, want, result.Generations[0].Text)
		assert.Len(t, model.calls, len(c.scripts))
	}
}

func TestAPromptMayOpenTheReasoning(t *testing.T) {
	continuing := func(content string) Chat {
		return Chat{ContinueFinalMessage: true, Messages: json.RawMessage(`[{"content": "` + content + `"}]`)}
	}
	assert.True(t, opensReasoning("assistant\n<think>\n", Chat{}))
	assert.True(t, opensReasoning("assistant\n<think>Well", continuing("<think>Well")))
	assert.False(t, opensReasoning("assistant\n<think>Well</think>Hi", continuing("<think>Well</think>Hi")))
	assert.False(t, opensReasoning("assistant\n<think>\n\n</think>\n\n", Chat{}))
	assert.False(t, opensReasoning("user\nWhat is <think>?\nassistant\n", Chat{}))
}

package e2e

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

type toolsReply struct {
	Choices []struct {
		Message struct {
			Content, Reasoning string
			ToolCalls          []struct {
				Function struct{ Name, Arguments string }
			} `json:"tool_calls"`
		}
		FinishReason string `json:"finish_reason"`
	}
}

func TestToolsAndReasoning(t *testing.T) {
	server := servertest.Start(t, "scripted=testdata/scripted")
	send := func(t *testing.T, question, more string) servertest.Reply {
		return callAPI(t, server.URL+"/v1/chat/completions", `{"messages": [{"role": "user", "content": "`+question+`"}]`+more+"}")
	}
	chat := func(t *testing.T, question, more string) toolsReply {
		return apiValue[toolsReply](t, send(t, question, more))
	}
	tool := func(person string) string {
		return `, "tools": [{"type": "function", "function": {"name": "find_home", "parameters": {"type": "object", "properties": {"person": ` + person + `}}}}]`
	}

	t.Run("a required call follows the reasoning, in each choice", func(t *testing.T) {
		reply := chat(t, "Where?", tool(`{"type": "string"}`)+`, "tool_choice": "required", "n": 2`)
		require.Len(t, reply.Choices, 2)
		for _, choice := range reply.Choices {
			assert.Equal(t, "Let me see.", choice.Message.Reasoning)
			assert.Equal(t, "tool_calls", choice.FinishReason)
			require.Len(t, choice.Message.ToolCalls, 1)
			assert.JSONEq(t, `{"person": "Ada"}`, choice.Message.ToolCalls[0].Function.Arguments)
		}
	})

	t.Run("a schema that is not strict fails no chat", func(t *testing.T) {
		for person, unenforced := range map[string]string{
			`{"type": ["string", "array"], "uniqueItems": true}`: "", `{"type": ["string", "number"], "multipleOf": 0.3}`: "", `{"not": {"type": "null"}}`: "",
			`{"format": "url"}`: "", `{"enum": ["Ada"], "enumNames": ["Lovelace"]}`: "enumNames", `{"$ref": "https://example.com/person.json"}`: "$ref",
			`{"type": "string", "pattern": "(a)\\1"}`: "pattern", `{"type": "person"}`: "type", `7`: "person",
		} {
			reply := send(t, "Where?", tool(person)+`, "max_tokens": 40`)
			require.Len(t, apiValue[toolsReply](t, reply).Choices[0].Message.ToolCalls, 1, person)
			assert.Contains(t, reply.Header.Get("X-Warnings"), unenforced, person)
		}
	})

	t.Run("a format follows the reasoning, unless thinking is off", func(t *testing.T) {
		const format = `, "response_format": {"type": "json_object"}`
		for more, reasoning := range map[string]string{
			``: "Let me see.", `, "enable_thinking": false`: "", `, "reasoning_effort": "none"`: "", `, "chat_template_kwargs": {"enable_thinking": false}`: "",
		} {
			message := chat(t, "sunny", format+more).Choices[0].Message
			assert.Equal(t, reasoning, message.Reasoning, more)
			assert.True(t, json.Valid([]byte(message.Content)), message.Content)
		}
	})
}

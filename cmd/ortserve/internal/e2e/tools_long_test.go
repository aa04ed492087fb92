//go:build long

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

// Left to itself, this model puts <tool_response> before its call, or invents a result after it.
func TestARealModelsReplyEndsWithItsCall(t *testing.T) {
	server := servertest.Start(t, "smol=HuggingFaceTB/SmolLM2-360M-Instruct")
	for _, choice := range []string{"auto", "required"} {
		reply := apiValue[toolsReply](t, callAPI(t, server.URL+"/v1/chat/completions", `{"temperature": 0, "max_tokens": 120, "tool_choice": "`+choice+`",
			"messages": [{"role": "user", "content": "What is the weather in Paris?"}], "tools": [{"type": "function", "function": {
				"name": "get_weather", "description": "Get the weather in a city",
				"parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}}}]}`)).Choices[0]
		assert.Empty(t, reply.Message.Content, choice)
		assert.Equal(t, "tool_calls", reply.FinishReason)
		require.Len(t, reply.Message.ToolCalls, 1, choice)
		assert.JSONEq(t, `{"city": "Paris"}`, reply.Message.ToolCalls[0].Function.Arguments)
	}
}

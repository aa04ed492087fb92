package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

// dictate is a sequence_bias under which a tiny model writes text and ends.
func dictate(t *testing.T, url, text string) (biases []any) {
	var ids []int
	for i, token := range apiValue[[]tgiToken](t, callAPI(t, url+"/tokenize", map[string]any{"inputs": text + "</s>", "add_special_tokens": false})) {
		ids = append(ids, token.ID)
		biases = append(biases, []any{ids, 100 * (i + 1)})
	}
	return biases
}

func TestACallThatIsOnlyReasonedAboutIsNotMade(t *testing.T) {
	server := servertest.Start(t, "tags="+tinyChatModel(t), "opens="+tinyWithTemplate(t, "{{ messages[0].content }}\n<think>\n"))
	type said struct {
		Content, Reasoning string
		ReasoningContent   string `json:"reasoning_content"`
		ToolCalls          []any  `json:"tool_calls"`
	}
	type reply struct {
		Choices []struct {
			Message, Delta said
			FinishReason   string `json:"finish_reason"`
		}
	}
	const thought = "No <tool_call> is needed."
	want := said{Content: "Hi.", Reasoning: thought, ReasoningContent: thought}
	for model, start := range map[string]string{"tags": "<think>", "opens": ""} {
		url := server.URL + "/models/" + model
		body := map[string]any{
			"messages": []any{map[string]any{"role": "user", "content": "Hello"}}, "temperature": 0, "max_tokens": 80,
			"tools":         []any{map[string]any{"type": "function", "function": map[string]any{"name": "f"}}},
			"sequence_bias": dictate(t, url, start+thought+"</think>Hi."),
		}
		choice := apiValue[reply](t, callAPI(t, url+"/v1/chat/completions", body)).Choices[0]
		assert.Equal(t, want, choice.Message, model)
		assert.Equal(t, "stop", choice.FinishReason)

		body["stream"] = true
		var joined said
		for event := range strings.SplitSeq(strings.TrimSuffix(callAPI(t, url+"/v1/chat/completions", body).Body, "\n\ndata: [DONE]\n\n"), "\n\n") {
			var part reply
			require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(event, "data: ")), &part), event)
			d := part.Choices[0].Delta
			joined = said{joined.Content + d.Content, joined.Reasoning + d.Reasoning, joined.ReasoningContent + d.ReasoningContent, append(joined.ToolCalls, d.ToolCalls...)}
		}
		assert.Equal(t, want, joined, model)
	}
}

package e2e

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

type anthropicMessage struct {
	Content []struct{ Type, Text string }
	Reason  string `json:"stop_reason"`
	Stop    string `json:"stop_sequence"`
	Usage   struct {
		Input  int `json:"input_tokens"`
		Cached int `json:"cache_read_input_tokens"`
		Output int `json:"output_tokens"`
	}
}

func (m anthropicMessage) promptTokens() int { return m.Usage.Input + m.Usage.Cached }

// eventNames lists a stream's, with each run of one name as one.
func eventNames(stream string) (names []string) {
	for _, match := range regexp.MustCompile(`(?m)^event: (.*)$`).FindAllStringSubmatch(stream, -1) {
		names = append(names, match[1])
	}
	return slices.Compact(names)
}

func TestAMessageSaysWhyItEnded(t *testing.T) {
	const addsStop = "def preprocess(request):\n    request['parameters']['stop'] = [' day']\n    return request"
	server := servertest.Start(t, "--max-context=64", "--hook-timeout=1h", "m="+scriptedModel, "hooked="+addModel(t, t.TempDir(), scriptedModel, "handler.star", addsStop))
	ask := func(model, text, members string) anthropicMessage {
		return apiValue[anthropicMessage](t, postTo(t, server, "/v1/messages", `{"model": "`+model+`", "messages": [{"role": "user", "content": "`+text+`"}], `+members+"}"))
	}
	whole := ask("m", "Hi", `"max_tokens": 32000`)
	assert.Equal(t, []any{"end_turn", "Good day to you."}, []any{whole.Reason, whole.Content[0].Text})
	assert.Equal(t, "max_tokens", ask("m", "Hi", `"max_tokens": 2`).Reason)
	assert.Equal(t, "model_context_window_exceeded", ask("m", "Hi"+strings.Repeat("!", 62-whole.promptTokens()), `"max_tokens": 9`).Reason)

	for _, tools := range []string{"", `, "tools": [{"name": "f"}], "truncate": 40`} {
		stopped := ask("m", "Hi", `"max_tokens": 9, "stop_sequences": ["never", "ay"]`+tools)
		assert.Equal(t, []any{"stop_sequence", "ay", "Good d"}, []any{stopped.Reason, stopped.Stop, stopped.Content[0].Text})
	}
	hidden := ask("hooked", "Hi", `"max_tokens": 9`)
	assert.Equal(t, []any{"end_turn", "", "Good"}, []any{hidden.Reason, hidden.Stop, hidden.Content[0].Text})

	long := `{"model": "m", "messages": [{"role": "user", "content": "Hi` + strings.Repeat("!", 100) + `"}]}`
	assert.Contains(t, postTo(t, server, "/v1/messages", long).Body, `"prompt is too long: `)
	assert.Equal(t, map[string]int{"input_tokens": whole.promptTokens() + 100}, apiValue[map[string]int](t, postTo(t, server, "/v1/messages/count_tokens", long)))
}

func TestAPrefilledMessageIsContinued(t *testing.T) {
	stored := tinyContinuations(t, "llama")[0]
	server := servertest.Start(t, "m="+tinyWithTemplate(t, "{% for m in messages %}{{ m.content }}{{ '.' if loop.last }}{% endfor %}"))
	reply := apiValue[anthropicMessage](t, callAPI(t, server.URL+"/v1/messages", map[string]any{
		"max_tokens": 24, "temperature": 0, "add_special_tokens": true,
		"messages": []any{map[string]any{"role": "user", "content": stored.Prompt[:4]}, map[string]any{"role": "assistant", "content": stored.Prompt[4:]}},
	}))
	assert.Equal(t, stored.Text, reply.Content[0].Text)
}

func TestAResponseCountsItsReasoning(t *testing.T) {
	server := servertest.Start(t, "m="+tinyWithTemplate(t, "{{ messages[0].content }}\n<think>\n"))
	const thought = "No doubt."
	reply := apiValue[struct {
		Usage struct {
			Output  int            `json:"output_tokens"`
			Details map[string]int `json:"output_tokens_details"`
		}
	}](t, callAPI(t, server.URL+"/v1/responses", map[string]any{
		"input": "Hello", "temperature": 0, "max_output_tokens": 80, "sequence_bias": dictate(t, server.URL, thought+"</think>Hi."),
	}))
	tokens := apiValue[[]tgiToken](t, callAPI(t, server.URL+"/tokenize", map[string]any{"inputs": thought, "add_special_tokens": false}))
	assert.Equal(t, len(tokens), reply.Usage.Details["reasoning_tokens"])
	assert.Greater(t, reply.Usage.Output, len(tokens))
}

func TestARequestForNoTokensFillsTheCache(t *testing.T) {
	server := servertest.Start(t, "m="+scriptedModel)
	ask := func(limit string) anthropicMessage {
		return apiValue[anthropicMessage](t, postTo(t, server, "/v1/messages",
			`{"messages": [{"role": "user", "content": "Hi"}], "tools": [{"name": "f"}], "max_tokens": `+limit+"}"))
	}
	first, second := ask("0"), ask("9")
	assert.Empty(t, first.Content)
	assert.Zero(t, first.Usage.Output)
	assert.Equal(t, first.Usage.Input, second.promptTokens())
	assert.Greater(t, second.Usage.Cached, 64)
}

func TestCountingATurnRunsOnlyPreprocess(t *testing.T) {
	const hooks = `def preprocess(request):
    request["messages"][0]["content"] += "12345"
    return request
def postprocess(outputs, request):
    reject(403, "no reply may pass")`
	server := servertest.Start(t, "--hook-timeout=1h", "plain="+scriptedModel, "hooked="+addModel(t, t.TempDir(), scriptedModel, "handler.star", hooks))
	for route, body := range map[string]string{
		"/v1/messages/count_tokens": `{"messages": [{"role": "user", "content": "Hi"}]}`, "/v1/responses/input_tokens": `{"input": "Hi"}`,
	} {
		count := func(model string) float64 {
			return apiValue[map[string]any](t, postTo(t, server, "/models/"+model+route, body))["input_tokens"].(float64)
		}
		assert.Equal(t, count("plain")+5, count("hooked"), route)
	}
	assert.Zero(t, server.Metrics(t)[`vllm:prompt_tokens_total{model_name="plain"}`])
}

const failsMidway = "def on_chunk(text, request):\n    if 'day' in text:\n        reject(403, 'not today')\n    return text"

func TestAnErrorEndsATurnsStream(t *testing.T) {
	server := servertest.Start(t, "--hook-timeout=1h", "m="+addModel(t, t.TempDir(), scriptedModel, "handler.star", failsMidway))
	stream := postTo(t, server, "/v1/messages", `{"stream": true, "messages": [{"role": "user", "content": "Hi"}]}`).Body
	assert.Equal(t, []string{"message_start", "content_block_start", "content_block_delta", "error"}, eventNames(stream))
	assert.Contains(t, stream, `{"message":"not today","type":"permission_error"}`)

	stream = postTo(t, server, "/v1/responses", `{"stream": true, "input": "Hi"}`).Body
	names := eventNames(stream)
	assert.Equal(t, []string{"response.output_text.delta", "error", "response.failed"}, names[len(names)-3:])
	assert.Contains(t, stream, `"error":{"code":"invalid_prompt","message":"not today"}`)
}

func TestAnthropicsClientsSendAKeyInEitherHeader(t *testing.T) {
	server := servertest.Start(t, "--api-key=secret", "m="+scriptedModel)
	ask := func(key, bearer string) servertest.Reply {
		return servertest.Send(t, http.MethodPost, server.URL+"/v1/messages", `{"messages": [{"role": "user", "content": "`+strings.Repeat("!", 99)+`"}]}`,
			"Anthropic-Version", "2023-06-01", "X-Api-Key", key, "Authorization", "Bearer "+bearer)
	}
	assert.Zero(t, apiValue[anthropicMessage](t, ask("secret", "other")).Usage.Cached)
	assert.NotZero(t, apiValue[anthropicMessage](t, ask("other", "secret")).Usage.Cached, "it is one caller")

	refused := ask("other", "secre")
	assert.Equal(t, http.StatusUnauthorized, refused.Status)
	var failure struct{ Error struct{ Type string } }
	require.NoError(t, json.Unmarshal([]byte(refused.Body), &failure))
	assert.Equal(t, "authentication_error", failure.Error.Type)
}

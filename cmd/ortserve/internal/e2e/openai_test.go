package e2e

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

type openAIMessage struct {
	Content   *string
	ToolCalls []struct {
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

// openAIReply is a reply of either kind, or an event.
type openAIReply struct {
	Model   string
	Choices []struct {
		Index          int
		Text           string
		Message, Delta openAIMessage
		FinishReason   string `json:"finish_reason"`
		Logprobs       struct {
			Content       []struct{ Logprob float64 }
			TokenLogprobs []*float64           `json:"token_logprobs"`
			TopLogprobs   []map[string]float64 `json:"top_logprobs"`
		}
	}
	Usage struct {
		Prompt     int `json:"prompt_tokens"`
		Completion int `json:"completion_tokens"`
	}
}

// openAIStream joins the first choice's pieces.
func openAIStream(t *testing.T, reply servertest.Reply) (joined string, last openAIReply) {
	t.Helper()
	events, done := strings.CutSuffix(reply.Body, "\n\ndata: [DONE]\n\n")
	require.True(t, done, reply.Body)
	for event := range strings.SplitSeq(events, "\n\n") {
		last = openAIReply{}
		require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(event, "data: ")), &last))
		for _, choice := range last.Choices {
			if joined += choice.Text; choice.Delta.Content != nil {
				joined += *choice.Delta.Content
			}
		}
	}
	return joined, last
}

func checkSameTextOnEveryAPI(t *testing.T, server *servertest.Server, model, prompt string, tokens int, want string) {
	for _, client := range []v2.Service{server.REST, server.GRPC} {
		reply, err := client.Infer(t.Context(), textRequest(model, v2.Parameters{"max_new_tokens": int64(tokens), "return_full_text": false}, prompt))
		require.NoError(t, err)
		assert.Equal(t, []string{want}, outputStrings(t, reply, "generated_text"), "%T", client)
	}
	tgi := callAPI(t, server.URL+"/models/"+model+"/generate", map[string]any{"inputs": prompt, "parameters": map[string]any{"max_new_tokens": tokens}})
	assert.Equal(t, want, *apiValue[tgiReply](t, tgi).Text, "TGI")

	body := map[string]any{"model": model, "prompt": prompt, "max_tokens": tokens, "temperature": 0}
	assert.Equal(t, want, apiValue[openAIReply](t, callAPI(t, server.URL+"/v1/completions", body)).Choices[0].Text, "OpenAI")
	body["stream"] = true
	streamed, _ := openAIStream(t, callAPI(t, server.URL+"/v1/completions", body))
	assert.Equal(t, want, streamed, "OpenAI, streamed")
}

func TestOpenAI(t *testing.T) {
	server := servertest.Start(t, "--default-model=chat", "chat="+tinyChatModel(t), tinyModels+"gpt2", tinyEncoders+"sentences-mean")
	const hello = `"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2`
	stored := readLogprobs(t, "tiny-gpt2")[0]

	t.Run("every API gives one text", func(t *testing.T) {
		checkSameTextOnEveryAPI(t, server, "gpt2", stored.Prompt, len(stored.IDs), stored.Text)
	})

	t.Run("a chat matches transformers", func(t *testing.T) {
		for _, want := range readChats(t, "tiny-llama") {
			body := map[string]any{"messages": want.Messages, "max_tokens": 24, "temperature": 0, "logprobs": true}
			reply := apiValue[openAIReply](t, callAPI(t, server.URL+"/v1/chat/completions", body))
			assert.Equal(t, want.Text, *reply.Choices[0].Message.Content)
			require.Len(t, reply.Choices[0].Logprobs.Content, len(want.Logprobs))
			for i, token := range reply.Choices[0].Logprobs.Content {
				assert.InDelta(t, want.Logprobs[i], token.Logprob, logprobTolerance)
			}
			body["stream"], body["stream_options"] = true, map[string]any{"include_usage": true}
			streamed, last := openAIStream(t, callAPI(t, server.URL+"/v1/chat/completions", body))
			assert.Equal(t, want.Text, streamed)
			assert.Equal(t, []int{want.PromptTokens, want.CompletionTokens}, []int{last.Usage.Prompt, last.Usage.Completion})
			assert.Equal(t, reply.Usage, last.Usage)
		}
	})

	t.Run("max_tokens 0 scores the prompt", func(t *testing.T) {
		body := map[string]any{"model": "gpt2", "prompt": stored.Prompt, "max_tokens": 0, "echo": true, "logprobs": 0}
		reply := apiValue[openAIReply](t, callAPI(t, server.URL+"/v1/completions", body))
		assert.Equal(t, stored.Prompt, reply.Choices[0].Text)
		assert.Zero(t, reply.Usage.Completion)
		logprobs := reply.Choices[0].Logprobs.TokenLogprobs
		require.Len(t, logprobs, len(stored.Prefill))
		assert.Nil(t, logprobs[0])
		for i := 1; i < len(logprobs); i++ {
			assert.InDelta(t, *stored.Prefill[i], *logprobs[i], logprobTolerance)
		}
	})

	t.Run("token ids are a prompt as they are", func(t *testing.T) {
		// This is how lm-eval asks for log-likelihoods.
		for _, prompt := range []any{stored.PromptIDs, []any{stored.PromptIDs, stored.PromptIDs}} {
			body := map[string]any{"model": "gpt2", "prompt": prompt, "max_tokens": len(stored.IDs), "temperature": 0, "echo": true, "logprobs": 1}
			reply := apiValue[openAIReply](t, callAPI(t, server.URL+"/v1/completions", body))
			assert.Equal(t, len(stored.PromptIDs)*len(reply.Choices), reply.Usage.Prompt)
			for _, choice := range reply.Choices {
				assert.Equal(t, stored.Prompt+stored.Text, choice.Text)
				for i := 1; i < len(stored.Prefill); i++ {
					assert.InDelta(t, *stored.Prefill[i], *choice.Logprobs.TokenLogprobs[i], logprobTolerance)
				}
			}
		}
	})

	t.Run("the model's own refusal uses the caller's spelling", func(t *testing.T) {
		reply := callAPI(t, server.URL+"/v1/completions", `{"model": "gpt2", "prompt": "a", "max_completion_tokens": 99999}`)
		assert.Contains(t, reply.Body, "and max_completion_tokens 99999 exceed")
		assert.NotContains(t, reply.Body, "max_new_tokens")
	})

	t.Run("an echoed token has the likeliest beside it", func(t *testing.T) {
		// Whatever token follows the stored prompt, its rivals are those of the first generated one.
		body := map[string]any{"model": "gpt2", "prompt": stored.Prompt + " the", "max_tokens": 1, "echo": true, "logprobs": 1}
		top := apiValue[openAIReply](t, callAPI(t, server.URL+"/v1/completions", body)).Choices[0].Logprobs.TopLogprobs
		assert.Nil(t, top[0])
		for _, rivals := range top[1:] {
			require.NotEmpty(t, rivals)
		}
		assert.InDelta(t, stored.TopLogprobs[0][0], slices.Max(slices.Collect(maps.Values(top[len(stored.PromptIDs)]))), logprobTolerance)
	})

	t.Run("n counts each prompt once", func(t *testing.T) {
		body := map[string]any{"model": "gpt2", "prompt": []string{stored.Prompt, stored.Prompt}, "n": 2, "best_of": 3, "ignore_eos": true}
		reply := apiValue[openAIReply](t, callAPI(t, server.URL+"/v1/completions", body))
		require.Len(t, reply.Choices, 4)
		assert.Equal(t, 3, reply.Choices[3].Index)
		assert.Equal(t, []int{2 * len(stored.PromptIDs), 6 * 16}, []int{reply.Usage.Prompt, reply.Usage.Completion})
	})

	t.Run("a call is held to its tool's schema", func(t *testing.T) {
		reply := apiValue[openAIReply](t, callAPI(t, server.URL+"/v1/chat/completions", `{
			"messages": [{"role": "user", "content": "Hi"}], "n": 2, "seed": 1, "max_tokens": 200, "tool_choice": "required", "parallel_tool_calls": false,
			"tools": [{"type": "function", "function": {"name": "paint", "parameters": {
				"$defs": {"Colour": {"enum": ["red", "}"]}}, "type": "object", "required": ["with"],
				"properties": {"with": {"$ref": "#/$defs/Colour"}}, "additionalProperties": false}}}]}`))
		require.Len(t, reply.Choices, 2)
		for _, choice := range reply.Choices {
			assert.Equal(t, "tool_calls", choice.FinishReason)
			assert.Nil(t, choice.Message.Content)
			require.Len(t, choice.Message.ToolCalls, 1)
			assert.Equal(t, "paint", choice.Message.ToolCalls[0].Function.Name)
			assert.Regexp(t, `^\{\s*"with"\s*:\s*"(red|\})"\s*\}\s*$`, choice.Message.ToolCalls[0].Function.Arguments)
		}
	})

	t.Run("allowed_tools narrows the calls", func(t *testing.T) {
		const tools = `"tools": [{"function": {"name": "f"}}, {"function": {"name": "g"}}], "parallel_tool_calls": false, `
		for _, name := range []string{"f", "g", "h"} {
			reply := callAPI(t, server.URL+"/v1/chat/completions", `{"messages": [{"role": "user", "content": "Hi"}], "seed": 1, `+tools+`"tool_choice":
				{"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [{"type": "function", "function": {"name": "`+name+`"}}]}}}`)
			if name == "h" {
				assert.Contains(t, reply.Body, "not a function in tools")
			} else {
				assert.Equal(t, name, apiValue[openAIReply](t, reply).Choices[0].Message.ToolCalls[0].Function.Name)
			}
		}
	})

	t.Run("a json_schema with no schema is any object", func(t *testing.T) {
		answer := func(format string) string {
			reply := callAPI(t, server.URL+"/v1/chat/completions", `{`+hello+`, "temperature": 0, "response_format": `+format+`}`)
			return *apiValue[openAIReply](t, reply).Choices[0].Message.Content
		}
		assert.Equal(t, answer(`{"type": "json_object"}`), answer(`{"type": "json_schema", "json_schema": {"name": "any", "strict": false}}`))
	})

	t.Run("max_completion_tokens wins", func(t *testing.T) {
		reply := callAPI(t, server.URL+"/v1/chat/completions", `{`+hello+`, "max_completion_tokens": 6, "ignore_eos": true}`)
		assert.Equal(t, 6, apiValue[openAIReply](t, reply).Usage.Completion)
	})

	t.Run("usage is null until the last event, if it is asked for", func(t *testing.T) {
		body := callAPI(t, server.URL+"/v1/chat/completions", `{`+hello+`, "stream": true, "stream_options": {"include_usage": true}}`).Body
		assert.Equal(t, strings.Count(body, `"choices"`)-1, strings.Count(body, `"usage":null`))
		assert.NotContains(t, callAPI(t, server.URL+"/v1/chat/completions", `{`+hello+`, "stream": true}`).Body, `"usage"`)
	})

	t.Run("a chat past the context is one that frameworks recognise", func(t *testing.T) {
		reply := callAPI(t, server.URL+"/v1/chat/completions", `{"messages": [{"role": "user", "content": "`+strings.Repeat("x", 2000)+`"}]}`)
		assert.Equal(t, http.StatusBadRequest, reply.Status)
		assert.Contains(t, reply.Body, `"code":"context_length_exceeded"`)
		assert.Regexp(t, `"message":"[^"]*context_length_exceeded`, reply.Body, "LangChain looks for this")
		assert.Contains(t, reply.Body, "This model's maximum context length is 1024 tokens", "LiteLLM looks for this")
	})

	t.Run("an unknown route points to a page that lists every API", func(t *testing.T) {
		for path, status := range map[string]int{"/v1": 404, "/v1/files": 404, "/models/chat/openai/v1/files": 404, "/v1/completions": 405} {
			reply := callAPI(t, server.URL+path, nil)
			assert.Equal(t, status, reply.Status, path)
			assert.Regexp(t, `^{"error":{"message":".+","type":"invalid_request_error","param":null,"code":"unknown_url"}}`, reply.Body)
		}
		callAPI(t, server.URL+"/v10", nil).Refused(t, http.StatusNotFound, "GET /v2/docs")
		page := callAPI(t, server.URL+"/v2/docs", nil).Body
		for _, path := range []string{"/v2/models", "/v1/chat/completions", "/generate_stream", "/predict", "/embed"} {
			assert.Contains(t, page, "<code>"+path+"</code>")
		}
	})

	t.Run("prefixes and placeholder names", func(t *testing.T) {
		for _, prefix := range []string{"", "/openai", "/models/chat", "/models/chat/openai"} {
			for _, name := range []string{"chat", "tgi", "dummy", ""} {
				reply := callAPI(t, server.URL+prefix+"/v1/chat/completions", `{"model": "`+name+`", `+hello+`}`)
				assert.Equal(t, "chat", apiValue[openAIReply](t, reply).Model)
			}
		}
		type models struct{ Data []struct{ ID string } }
		assert.Len(t, apiValue[models](t, callAPI(t, server.URL+"/v1/models", nil)).Data, 3)
		assert.Len(t, apiValue[models](t, callAPI(t, server.URL+"/models/gpt2/v1/models", nil)).Data, 1)
	})

	t.Run("what has no effect is reported", func(t *testing.T) {
		for _, stream := range []string{"false", "true"} {
			reply := callAPI(t, server.URL+"/v1/chat/completions", `{`+hello+`, "stream": `+stream+`, "top_k": 3, "min_p": 0.1, "audio": null,
				"tint": 1, "user": "u", "stream_options": {"continuous_usage_stats": true}}`)
			assert.Equal(t, http.StatusOK, reply.Status, reply.Body)
			assert.Equal(t, "stream_options.continuous_usage_stats,tint,user", reply.Header.Get("X-Ignored-Parameters"))
			assert.Contains(t, reply.Header.Get("X-Warnings"), `unknown parameter "tint"`)
		}
	})

	t.Run("refusals name the field", func(t *testing.T) {
		const chat, text, vectors = "/v1/chat/completions", "/v1/completions", "/v1/embeddings"
		const tool = `"tools": [{"type": "function", "function": {"name": "f"}}]`
		for _, c := range []struct{ path, members, param, cause string }{
			{chat, `"messages": []`, "messages", "one or more"},
			{chat, `"messages": ["Hi"]`, "messages[0]", "must be an object"},
			{chat, `"messages": [{"content": "Hi"}]`, "messages[0].role", "not null"},
			{chat, `"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]`, "messages[0].content[0]", `"input_audio" is not supported`},
			{chat, `"messages": [{"role": "assistant", "tool_calls": [7]}]`, "messages[0].tool_calls[0]", "has a name"},
			{chat, `"messages": [{"role": "user", "content": ""}, {"role": "system", "content": ""}]`, "messages", "A system message must come first."},
			{chat, hello + `, "stream": true, "temperature": -1`, "temperature", "not -1"},
			{chat, hello + `, "top_logprobs": 2`, "top_logprobs", "needs logprobs"},
			{chat, hello + `, "logprobs": true, "top_logprobs": 21`, "top_logprobs", "from 0 to 20"},
			{chat, hello + `, "modalities": ["audio"]`, "modalities", "only text"},
			{chat, hello + `, "functions": []`, "functions", "use tools"},
			{chat, hello + `, "chat_template_kwargs": {"messages": []}`, "chat_template_kwargs", "a place of its own"},
			{chat, hello + `, "response_format": {"type": "yaml"}`, "response_format", `"yaml" is not supported`},
			{chat, hello + `, "response_format": {"type": "json_schema"}`, "response_format", "schema is missing"},
			{chat, hello + `, "response_format": {"type": "json_schema", "json_schema": {"schema": ""}}`, "response_format", "must be a JSON object"},
			{chat, hello + `, "response_format": {"type": "regex", "value": "("}`, "response_format", "missing closing"},
			{chat, hello + `, "tools": [{"type": "web_search"}]`, "tools", `"web_search" is not supported`},
			{chat, hello + `, "tools": [{"function": {"name": "f", "strict": true, "parameters": {"$ref": "#/gone"}}}]`, "tools", "strict tool"},
			{chat, hello + `, "tool_choice": "required"`, "tool_choice", "needs a function"},
			{chat, hello + `, ` + tool + `, "tool_choice": {"type": "function", "function": {"name": "g"}}`, "tool_choice", `["f"]`},
			{chat, hello + `, ` + tool + `, "tool_choice": {"type": "allowed_tools"}`, "tool_choice", `write "allowed_tools"`},
			{chat, hello + `, "response_format": {"type": "json_schema", "json_schema": {"type": "object"}}`, "response_format", "schema is missing"},
			{"/models/gpt2" + chat, hello + `, "model": "chat"`, "model", "the path names"},
			{text, `"prompt": [1, 99999]`, "prompt", "99999 is not one of this model's token ids"},
			{text, `"prompt": [[1], []]`, "prompt", "element 1 has no token ids"},
			{text, `"prompt": [1, 2.5]`, "prompt", "2.5 is not a token id"},
			{text, `"prompt": ["a", [1]]`, "prompt", "both texts and token ids"},
			{vectors, `"input": [1, 2]`, "input", "token ids are not supported"},
			{text, `"prompt": "a", "suffix": "b"`, "suffix", "does not insert"},
			{text, `"prompt": "a", "max_tokens": 0`, "max_tokens", "not 0"},
			{text, `"prompt": "a", "stream": "yes"`, "stream", "true or false"},
			{vectors, `"input": []`, "input", "a string or a list"},
			{vectors, `"input": "a", "encoding_format": "int8"`, "encoding_format", "float or base64"},
			{vectors, `"input": "a", "dimensions": 9999`, "dimensions", "9999"},
		} {
			reply := callAPI(t, server.URL+c.path, "{"+c.members+"}")
			var failure struct {
				Error struct{ Message, Type, Param string }
			}
			require.NoError(t, json.Unmarshal([]byte(reply.Body), &failure), reply.Body)
			assert.Equal(t, http.StatusBadRequest, reply.Status, c.members)
			assert.Equal(t, []string{"invalid_request_error", c.param}, []string{failure.Error.Type, failure.Error.Param}, reply.Body)
			assert.Contains(t, failure.Error.Message, c.cause)
		}
	})

	t.Run("embeddings are those of V2, at unit length", func(t *testing.T) {
		want, err := server.REST.Infer(t.Context(), textRequest("sentences-mean", v2.Parameters{"normalize": true}, "the old mill"))
		require.NoError(t, err)
		vector := want.Outputs[slices.IndexFunc(want.Outputs, func(o v2.Tensor) bool { return o.Datatype == v2.FP32 })]
		reply := callAPI(t, server.URL+"/v1/embeddings", `{"model": "tei", "input": "the old mill", "encoding_format": "base64"}`)
		assert.Equal(t, vector.Data, apiValue[struct{ Data []struct{ Embedding []byte } }](t, reply).Data[0].Embedding)
	})
}

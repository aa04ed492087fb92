package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestTokenizeAndDetokenizeTakeVLLMsBodies(t *testing.T) {
	const secret = `def preprocess(request):
    request["messages"] = [{"role": "system", "content": "A secret"}] + request["messages"]
    return request`
	server := servertest.Start(t, "--max-context=64", "--max-text-bytes=1000", "--default-model=chat", "chat="+tinyChatModel(t), scriptedModel,
		"vectors="+tinyEncoders+"sentences-mean", "hooked="+addModel(t, t.TempDir(), tinyChatModel(t), "handler.star", secret))
	type body = map[string]any
	type tokenization struct {
		Count     int
		Longest   int `json:"max_model_len"`
		Tokens    []int
		Spellings []string `json:"token_strs"`
	}
	tokenize := func(request any) tokenization {
		return apiValue[tokenization](t, callAPI(t, server.URL+"/tokenize", request))
	}
	detokenize := func(model string, ids []int) string {
		return apiValue[struct{ Prompt string }](t, callAPI(t, server.URL+"/detokenize", body{"model": model, "tokens": ids})).Prompt
	}

	t.Run("prompts", func(t *testing.T) {
		for _, want := range readLogprobs(t, "tiny-llama") {
			assert.Equal(t, tokenization{len(want.PromptIDs), 64, want.PromptIDs, nil}, tokenize(body{"prompt": want.Prompt}))
			assert.Equal(t, want.PromptIDs[1:], tokenize(body{"model": "chat", "prompt": want.Prompt, "add_special_tokens": false}).Tokens)
			assert.Equal(t, "<s>"+want.Prompt, detokenize("", want.PromptIDs))
		}
		assert.Equal(t, []string{"<s>", "The", "Ġo", "ld"}, tokenize(body{"prompt": "The old", "return_token_strs": true}).Spellings)
		assert.Equal(t, []string{"[CLS]", "a", "[SEP]"}, tokenize(body{"model": "vectors", "prompt": "a", "return_token_strs": true}).Spellings)
		assert.Equal(t, []int{}, tokenize(body{"prompt": "", "add_special_tokens": false}).Tokens)
		assert.Empty(t, detokenize("chat", []int{}))
	})
	t.Run("chats", func(t *testing.T) {
		for _, want := range readChats(t, "tiny-llama") {
			assert.Equal(t, want.PromptTokens, tokenize(body{"messages": want.Messages}).Count)
		}
		got := tokenize(`{"model": "scripted", "messages": [{"role": "user", "content": "Hi"}], "add_generation_prompt": false,
			"tools": [{"type": "function", "function": {"name": "f", "parameters": {"properties": {"z": {}, "a": {}}}}}]}`)
		assert.Greater(t, got.Count, got.Longest, "a prompt that does not fit is still counted")
		assert.Regexp(t, `(?s)\{"z": \{\}, "a": \{\}\}.*user\nHi<\|im_end\|>\n$`, detokenize("scripted", got.Tokens))
	})
	t.Run("refusals", func(t *testing.T) {
		hello := []body{{"role": "user", "content": "Hi"}}
		for _, c := range []struct {
			path, cause string
			request     body
		}{
			{"/tokenize", "prompt: must be a string", body{"prompt": []int{1}}},
			{"/tokenize", "both a prompt and messages", body{"prompt": "a", "messages": hello}},
			{"/tokenize", "--max-text-bytes", body{"prompt": strings.Repeat("a", 1001)}},
			{"/tokenize", "cannot bring a template", body{"messages": hello, "chat_template": "{{ 1 }}"}},
			{"/tokenize", "its tokens are not shown", body{"model": "hooked", "messages": hello}},
			{"/detokenize", "must be a list of token ids", body{}},
			{"/detokenize", "-1 is not a token id", body{"tokens": []int{-1}}},
			{"/detokenize", "9999 is not one of this tokenizer's ids", body{"tokens": []int{1, 9999}}},
			{"/detokenize", "--max-text-bytes", body{"tokens": slices.Repeat([]int{0}, 3000)}},
		} {
			reply := callAPI(t, server.URL+c.path, c.request)
			assert.Equal(t, http.StatusBadRequest, reply.Status, c.cause)
			assert.Contains(t, reply.Body, c.cause)
		}
	})
}

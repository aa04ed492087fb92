//go:build long

package e2e

import (
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestOtherFamiliesSearchAsTransformersDoes(t *testing.T) {
	for _, model := range []string{"google-t5/t5-small", "distilbert/distilgpt2", "facebook/bart-large-cnn"} {
		t.Run(path.Base(model), func(t *testing.T) { checkSearches(t, model) })
	}
}

func TestLargeDecodersGenerateWhatTransformersDoes(t *testing.T) {
	for _, model := range []string{"ibm-granite/granite-3.3-2b-instruct", "HuggingFaceTB/SmolLM3-3B"} {
		t.Run(path.Base(model), func(t *testing.T) {
			// Each graph takes several gigabytes, so it does not outlive the test.
			server := servertest.Start(t, "--cache-dir="+t.TempDir(), "model="+model)
			stored := readGenerations(t, "generations", model)
			var requests []*v2.InferRequest
			for _, want := range stored {
				requests = append(requests, want.request())
			}
			for i, reply := range inferAll(t, server.GRPC, len(requests), requests) {
				stored[i].check(t, reply)
			}

			for _, want := range readChats(t, path.Base(model)) {
				body := map[string]any{"model": "model", "messages": want.Messages, "max_tokens": 24, "temperature": 0, "logprobs": true}
				reply := apiValue[openAIReply](t, callAPI(t, server.URL+"/v1/chat/completions", body))
				assert.Equal(t, []int{want.PromptTokens, want.CompletionTokens}, []int{reply.Usage.Prompt, reply.Usage.Completion})
				assert.Equal(t, want.Text, *reply.Choices[0].Message.Content)
				require.Len(t, reply.Choices[0].Logprobs.Content, len(want.Logprobs))
				for i, token := range reply.Choices[0].Logprobs.Content {
					assert.InDelta(t, want.Logprobs[i], token.Logprob, 1e-3)
				}
			}
		})
	}
}

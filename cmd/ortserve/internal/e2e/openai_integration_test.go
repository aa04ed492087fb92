//go:build integration

package e2e

import (
	"testing"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestOpenAIOnRealModels(t *testing.T) {
	server := servertest.Start(t, "--default-model=smol", "smol=HuggingFaceTB/SmolLM2-135M-Instruct",
		"distilbert/distilgpt2", "minilm=sentence-transformers/all-MiniLM-L6-v2")

	t.Run("every API gives one text", func(t *testing.T) {
		want := readLogprobs(t, "distilgpt2")[0]
		checkSameTextOnEveryAPI(t, server, "distilgpt2", want.Prompt, len(want.IDs), want.Text)
	})
	t.Run("chats over V2", func(t *testing.T) { checkV2Chats(t, server, "smol", readChats(t, "SmolLM2-135M-Instruct")) })
	t.Run("clients", func(t *testing.T) {
		runPytest(t, "openai", "testdata/clients/test_openai.py", "SERVER_URL="+server.URL)
	})
}

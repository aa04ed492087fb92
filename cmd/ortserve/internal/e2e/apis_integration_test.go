//go:build integration

package e2e

import (
	"strings"
	"testing"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestHuggingFaceAPIsOnRealModels(t *testing.T) {
	summarizer := addModel(t, t.TempDir(), tinySeq2Seq+"t5", "model-settings.json", `{"parameters": {"extra": {"task": "summarization"}}}`)
	translator := addModel(t, t.TempDir(), tinySeq2Seq+"t5", "model-settings.json", `{"parameters": {"extra": {"task": "translation"}}}`)
	server := servertest.Start(t, "--default-model=distilgpt2", "distilbert/distilgpt2", "google/flan-t5-small",
		"sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
		"summarizer="+summarizer, "translator="+translator, "chat="+tinyChatModel(t),
		tinyEncoders+"bert-tokens", tinyEncoders+"bert-spans", tinyEncoders+"bert-masks", tinyEncoders+"xlm-roberta-entailment")
	for _, model := range []string{"distilgpt2", "flan-t5-small"} {
		t.Run("logprobs of "+model, func(t *testing.T) { checkLogprobs(t, server, model) })
	}
	for _, client := range []string{"huggingface-hub", "text-generation", "mlflow"} {
		t.Run(client, func(t *testing.T) {
			file := "testdata/clients/test_" + strings.ReplaceAll(client, "-", "_") + ".py"
			runPytest(t, client, file, "SERVER_URL="+server.URL, "MLFLOW_DISABLE_TELEMETRY=true")
		})
	}
}

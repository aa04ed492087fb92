//go:build integration

package e2e

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestRarerOptionsOnRealModels(t *testing.T) {
	for model, more := range map[string]func(*testing.T, *servertest.Server){
		"google-t5/t5-small":                  func(*testing.T, *servertest.Server) {},
		"distilbert/distilgpt2":               checkKeysOfVLLM,
		"HuggingFaceTB/SmolLM2-135M-Instruct": checkASchemaRunsToItsEnd,
	} {
		t.Run(path.Base(model), func(t *testing.T) {
			server := servertest.Start(t, "model="+model, "--threads", "1")
			for _, want := range readGenerations(t, "options", model) {
				reply, err := server.REST.Infer(t.Context(), want.request())
				require.NoError(t, err)
				want.check(t, reply)
			}
			more(t, server)
		})
	}
}

func checkKeysOfVLLM(t *testing.T, server *servertest.Server) {
	type completion struct {
		Choices []struct{ Text string }
		Usage   struct {
			Prompt     int `json:"prompt_tokens"`
			Completion int `json:"completion_tokens"`
		}
	}
	complete := func(prompt, members string) completion {
		return apiValue[completion](t, callAPI(t, server.URL+"/v1/completions", `{"prompt": "`+prompt+`", "temperature": 0, `+members+`}`))
	}
	const mill = "The old mill stood"
	assert.Greater(t, complete(mill, `"min_tokens": 5, "stop": " the"`).Usage.Completion, 5)

	plain := complete(mill, `"n": 2`).Choices
	require.Len(t, plain, 2)
	assert.Equal(t, plain[0], plain[1])
	require.Contains(t, plain[0].Text, " the ")
	assert.NotContains(t, complete(mill, `"bad_words": ["the"]`).Choices[0].Text, " the ")

	assert.Equal(t, 1024-2, complete(strings.Repeat(" a", 1100), `"truncate_prompt_tokens": -1, "max_tokens": 2`).Usage.Prompt)
}

func checkASchemaRunsToItsEnd(t *testing.T, server *servertest.Server) {
	digits := strings.Repeat("0123456789", 14) // This tokenizer has a token for each digit.
	body := `{"text_input": "A number:", "parameters": {"return_full_text": false, "json_schema": {"const": "` + digits + `"}}}`
	reply := apiValue[map[string]any](t, callAPI(t, server.URL+"/v2/models/model/generate", body))
	assert.Equal(t, []any{`"` + digits + `"`, "eos_token"}, []any{strings.TrimSpace(reply["text_output"].(string)), reply["finish_reason"]})
}

func TestARealModelsDefaultsMayBeInItsConfig(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "t5")
	printed, err := exec.Command(servertest.Binary(t), "pull", "google-t5/t5-small", "--output", dir).CombinedOutput()
	require.NoError(t, err, string(printed))
	require.NoError(t, os.Remove(filepath.Join(dir, "generation_config.json")))
	var config map[string]any
	readJSON(t, filepath.Join(dir, "config.json"), &config)
	config["max_new_tokens"] = 3
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(jsonOf(t, config)), 0o644))

	server := servertest.Start(t, "model="+dir, "--threads", "1")
	reply, err := server.REST.Infer(t.Context(), textRequest("model", nil, "translate English to German: The house is wonderful."))
	require.NoError(t, err)
	assert.Equal(t, []string{"Das Haus ist"}, outputStrings(t, reply, "generated_text"))
}

package e2e

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestSpeculationIsOnUnlessItIsTurnedOffOrAHookMayHideText(t *testing.T) {
	llama := tinyModels + "llama"
	hooked := addModel(t, t.TempDir(), llama, "handler.star", "def preprocess(request):\n    return request\n")
	unset := addModel(t, t.TempDir(), llama, "model-settings.json", `{"parameters": {"extra": {"speculate": "off"}}}`)
	on := servertest.Start(t, "--threads=1", "--hook-timeout=1h", "m="+llama, "hooked="+hooked, "unset="+unset)
	off := servertest.Start(t, "--threads=1", "--speculate", "off", "m="+llama)

	// With two tokens to choose from, the text must repeat itself.
	generate := func(server *servertest.Server, model string) (text string, drafted, accepted float64) {
		reply := postTo(t, server, "/v2/models/"+model+"/generate",
			`{"text_input": "The mill", "parameters": {"max_new_tokens": 80, "allowed_token_ids": [50, 51], "do_sample": true, "seed": 3}}`)
		require.Equal(t, http.StatusOK, reply.Status, reply.Body)
		var body struct {
			Text string `json:"text_output"`
		}
		require.NoError(t, json.Unmarshal([]byte(reply.Body), &body))
		of := `{model_name="` + model + `"}`
		server.WaitFor(t, "the sequence to be counted", func() bool {
			metrics := server.Metrics(t)
			drafted, accepted = metrics["vllm:spec_decode_num_draft_tokens_total"+of], metrics["vllm:spec_decode_num_accepted_tokens_total"+of]
			return metrics["vllm:prefix_cache_queries"+of] > 0 && metrics["vllm:num_requests_running"+of] == 0
		})
		return body.Text, drafted, accepted
	}
	want, drafted, accepted := generate(on, "m")
	assert.Positive(t, accepted)
	assert.GreaterOrEqual(t, drafted, accepted)
	for model, server := range map[string]*servertest.Server{"m": off, "hooked": on, "unset": on} {
		text, drafted, _ := generate(server, model)
		assert.Equal(t, want, text, model)
		assert.Zero(t, drafted, model)
	}
}

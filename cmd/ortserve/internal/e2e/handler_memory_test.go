package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	v2 "github.com/ortserve/ortserve/v2"
)

func TestWhatIsRepeatedForAHookIsCharged(t *testing.T) {
	hooked := func(model, hook string) string { return addModel(t, t.TempDir(), model, "handler.star", hook) }
	server := startCapped(t, "--threads=1", "--hook-timeout=1h",
		"whole="+hooked(tinyModels+"llama", `def postprocess(outputs, request): return {"all": outputs}`),
		"rank="+hooked(tinyEncoders+"bert-ranking", "def preprocess(request): return request"),
		"classify="+hooked(tinyEncoders+"bert-sequence", "def preprocess(request): return request"))

	t.Run("a value that goes to every sequence", func(t *testing.T) {
		texts, parameters := copiesOf(strings.Repeat("hi", 200), 1024), v2.Parameters{"max_new_tokens": 1, "return_full_text": true, "truncate": 2}
		request := textRequest("whole", parameters, texts...)
		_, err := server.GRPC.Infer(t.Context(), request)
		assert.ErrorContains(t, err, "--max-request-memory")
		request.Outputs = []v2.RequestedOutput{{Name: "output"}}
		_, err = server.GRPC.Infer(t.Context(), request)
		assert.NoError(t, err)
		assert.Equal(t, http.StatusOK, callAPI(t, server.URL+"/models/whole", map[string]any{"inputs": texts, "parameters": parameters}).Status)
	})
	t.Run("a query that is in every pair", func(t *testing.T) {
		for api, call := range tensorCalls(t, server) {
			assert.ErrorContains(t, call(rankRequest([]string{strings.Repeat("mill ", 200000)}, copiesOf("a", 1024))), "once for each pair", api)
			assert.NoError(t, call(rankRequest([]string{"mill"}, copiesOf("a", 1024))), api)
		}
	})
	t.Run("a text whose first partner is empty", func(t *testing.T) {
		request := textRequest("classify", nil, strings.Repeat("mill ", 200000))
		request.Inputs = append(request.Inputs, v2.NewBytesTensor("text_pair", []int64{1024}, append([]string{""}, copiesOf("a", 1023)...)))
		_, err := server.GRPC.Infer(t.Context(), request)
		assert.ErrorContains(t, err, "once for each pair")
	})
}

func TestEachSequencesCopyOfTheRequestIsCharged(t *testing.T) {
	server := startCapped(t, "--threads=1", "--hook-timeout=1h", "--max-request-memory=2MiB", "--max-sequences=16",
		"gen="+addModel(t, t.TempDir(), tinyModels+"llama", "handler.star", "def on_chunk(text, request): return text"))
	body := map[string]any{"model": "gen", "prompt": strings.Repeat("a ", 1e5), "truncate": 2, "n": 16, "max_tokens": 8, "ignore_eos": true}
	assert.Equal(t, http.StatusOK, callAPI(t, server.URL+"/v1/completions", body).Status, "a whole reply filters one sequence at a time")
	body["stream"] = true
	assert.Contains(t, postTo(t, server, "/v1/completions", jsonOf(t, body)).Body, "a copy of the request for each sequence")
}

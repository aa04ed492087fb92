package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

const briefPrompt = `{"inputs": "The old mill stood", "parameters": {"max_new_tokens": 2}}`

func TestARouteThatNamesNoModelTakesTheOnlyOneThatFits(t *testing.T) {
	server := servertest.Start(t, "gpt2="+tinyModels+"gpt2", "vectors="+tinyEncoders+"sentences-mean", exampleModels+"iris")
	for _, path := range []string{"/generate", "/models/gpt2/generate", "/models/gpt2", "/models/gpt2/", "/models/gpt2/predict"} {
		assert.Contains(t, callAPI(t, server.URL+path, briefPrompt).Body, "generated_text", path)
	}
	assert.Len(t, apiValue[[][]float32](t, callAPI(t, server.URL+"/embed", `{"inputs": "Hi"}`)), 1)
	assert.Equal(t, "text-generation", apiValue[map[string]any](t, callAPI(t, server.URL+"/info", nil))["model_pipeline_tag"])

	callAPI(t, server.URL, briefPrompt).Refused(t, 400, "several models fit this route (gpt2, vectors): put /models/NAME before its path, or start the server with --default-model")
	callAPI(t, server.URL+"/rerank", `{}`).Refused(t, 404, "needs a model for text-ranking; this server has gpt2 (text-generation), iris (tensors), vectors (sentence-embeddings)")
	callAPI(t, server.URL+"/models/vectors/generate", briefPrompt).Refused(t, 422, `model "vectors" does sentence-embeddings`)
	callAPI(t, server.URL+"/models/iris/generate", briefPrompt).Refused(t, 422, "takes tensors, not text; call /v2/models/iris/infer")
	callAPI(t, server.URL+"/models/gpt3/generate", briefPrompt).Refused(t, 404, `model "gpt3" not found`)
	callAPI(t, server.URL+"/generate", `{"inputs": "Hi", "parameters": {"top_p": 2}}`).Refused(t, 422, "top_p")

	statistics, err := server.REST.ModelStatistics(t.Context(), "gpt2", "")
	require.NoError(t, err)
	assert.EqualValues(t, 5, statistics[0].Success.Count)
	assert.EqualValues(t, 1, statistics[0].Fail.Count)
}

func TestTheDefaultModelAnswersWhereItFits(t *testing.T) {
	server := servertest.Start(t, "--default-model=llama", tinyModels+"gpt2", tinyModels+"llama", tinyEncoders+"sentences-mean")
	want := callAPI(t, server.URL+"/models/llama", briefPrompt)
	require.NotEqual(t, want.Body, callAPI(t, server.URL+"/models/gpt2", briefPrompt).Body)
	assert.Equal(t, want.Body, callAPI(t, server.URL, briefPrompt).Body)
	assert.Equal(t, http.StatusOK, callAPI(t, server.URL+"/embed", `{"inputs": "Hi"}`).Status)

	// Another model never stands in for it.
	require.NoError(t, server.REST.UnloadModel(t.Context(), "llama", nil))
	callAPI(t, server.URL+"/generate", briefPrompt).Refused(t, 404, `--default-model: model "llama" is in the repository but is not loaded`)
}

func TestRoutesAreUnavailableWhileTheModelIs(t *testing.T) {
	broken := addModel(t, t.TempDir(), tinyModels+"gpt2", "model.safetensors", "not weights")
	server := servertest.Launch(t, servertest.Command(t, "broken="+broken, exampleModels+"iris"))
	server.WaitFor(t, "the load to fail", func() bool {
		reply := callAPI(t, server.URL+"/generate", briefPrompt)
		require.Equal(t, http.StatusServiceUnavailable, reply.Status, reply.Body)
		require.NotEmpty(t, reply.Header.Get("Retry-After"))
		return strings.Contains(reply.Body, "model.safetensors")
	})
	callAPI(t, server.URL+"/health", nil).Refused(t, 503, "not ready")
}

func TestOnlyHealthRoutesOfTheOtherAPIsNeedNoKey(t *testing.T) {
	server := servertest.Start(t, "--api-key=secret", tinyModels+"gpt2")
	for path, body := range map[string]string{"/health": "Ok", "/ping": "Ok", "/": `{"status":"alive"}` + "\n"} {
		assert.Equal(t, servertest.Reply{Status: 200, Body: body}, func(r servertest.Reply) servertest.Reply { r.Header = nil; return r }(callAPI(t, server.URL+path, nil)))
	}
	assert.Equal(t, http.StatusUnauthorized, callAPI(t, server.URL+"/info", nil).Status)
	for _, path := range []string{"/", "/generate", "/predict", "/embed", "/tokenize"} {
		assert.Equal(t, http.StatusUnauthorized, callAPI(t, server.URL+path, briefPrompt).Status, path)
	}
}

func TestBodiesOfTheOtherAPIs(t *testing.T) {
	server := servertest.Start(t, tinyModels+"gpt2", tinyEncoders+"sentences-mean")
	for path, invalid := range map[string]int{"/generate": 422, "/generate_stream": 422, "/tokenize": 422, "/embed": 422, "/models/sentences-mean": 400} {
		t.Run(path, func(t *testing.T) {
			url := server.URL + path
			assert.Equal(t, http.StatusOK, callAPI(t, url, "\uFEFF"+briefPrompt).Status)
			callAPI(t, url, "{\n  \"inputs\": 'Hi'}").Refused(t, invalid, "line 2, column 13")
			callAPI(t, url, "").Refused(t, invalid, "the request has no body")
			callAPI(t, url, `["Hi"]`).Refused(t, invalid, "the body must be a JSON object, not a list")
			callAPI(t, url, `{"input": "Hi"}`).Refused(t, invalid, "inputs")
			callAPI(t, url, `{"inputs": 7}`).Refused(t, invalid, "7")
		})
	}
}

func TestV2TakesTGIsDetails(t *testing.T) {
	server := servertest.Start(t, tinyModels+"gpt2")
	want := readLogprobs(t, "tiny-gpt2")[0]
	reply, err := server.GRPC.Infer(t.Context(), textRequest("gpt2", v2.Parameters{"max_new_tokens": 1, "decoder_input_details": true, "top_n_tokens": 3}, want.Prompt))
	require.NoError(t, err)
	var details tgiDetails
	require.NoError(t, json.Unmarshal([]byte(outputStrings(t, reply, "details")[0]), &details))
	want.checkPrefill(t, details.Prefill)
	require.Len(t, details.TopTokens, 1)
	assert.InDeltaSlice(t, want.TopLogprobs[0], tgiLogprobs(details.TopTokens[0]), logprobTolerance)
}

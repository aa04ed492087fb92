package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func predictV1(t *testing.T, server *servertest.Server, model, body string) servertest.Reply {
	t.Helper()
	return postTo(t, server, "/v1/models/"+model+":predict", body)
}

// Fisher's first setosa and first virginica.
const twoFlowers = `[[5.1, 3.5, 1.4, 0.2], [6.3, 3.3, 6.0, 2.5]]`

func TestV1OnTensors(t *testing.T) {
	valued := addModel(t, t.TempDir(), exampleModels+"iris", "handler.star", "def postprocess(outputs, request):\n    return [{'kind': kind} for kind in outputs[0]['data']]\n")
	server := servertest.Start(t, "--max-tensor-rank=3", exampleModels, "valued="+valued)
	for _, c := range []struct{ model, body, want string }{
		{"iris", `{"instances": ` + twoFlowers + `}`, `{"predictions": [0, 2]}`},
		{"iris", `{"instances": [{"X": [5.1, 3.5, 1.4, 0.2]}, {"X": [6.3, 3.3, 6, 2.5]}]}`, `{"predictions": [0, 2]}`},
		// A table's columns keep the caller's order.
		{"iris", `{"instances": [{"sl": [5.1, 6.3], "sw": [3.5, 3.3], "pl": [1.4, 6], "pw": [0.2, 2.5]}]}`, `{"predictions": [0, 2]}`},
		{"iris", `{"instances": [[{"sl": 5.1, "sw": 3.5, "pl": 1.4, "pw": 0.2}], [{"pw": 2.5, "pl": 6, "sw": 3.3, "sl": 6.3}]]}`, `{"predictions": [0, 2]}`},
		{"tickets", `{"instances": ["Where is my parcel?"]}`, `{"predictions": ["shipping"]}`},
		{"valued", `{"instances": ` + twoFlowers + `}`, `{"predictions": [{"kind": 0}, {"kind": 2}]}`},
		{"scale/versions/2", `{"signature_name": "serving_default", "instances": [[1, 2, 3, 5]]}`, `{"predictions": [{"product": [2, 4, 6, 10], "quotient": [0.5, 1, 1.5, 2.5]}]}`},
		{"scale/versions/1", `{"inputs": {"X": [[1, 2, 3, 5]]}}`,
			`{"predictions": [{"product": [1, 2, 3, 5], "quotient": [1, 2, 3, 5]}], "outputs": {"product": [[1, 2, 3, 5]], "quotient": [[1, 2, 3, 5]]}}`},
		{"echo-scalar", `{"inputs": 0}`, `{"predictions": 0, "outputs": 0}`},
		{"echo-bytes", `{"instances": [[{"b64": "/w=="}, {"b64": "aGk="}, "é"]]}`, `{"predictions": [[{"b64": "/w=="}, "hi", "é"]]}`},
		{"echo-fp32", `{"instances": [[0.7, null, "-Infinity"]]}`, `{"predictions": [[0.7, null, "-Infinity"]]}`},
	} {
		assert.JSONEq(t, c.want, predictV1(t, server, c.model, c.body).Body, c.body)
	}
	assert.Contains(t, predictV1(t, server, "echo-uint64", `{"instances": [[18446744073709551615]]}`).Body, "18446744073709551615")
	assert.Contains(t, predictV1(t, server, "iris", `{"signature_name": "", "instances": `+twoFlowers+`}`).Body, `{"output_label":2,"output_probability":[`)
	assert.Equal(t, "extra", predictV1(t, server, "iris", `{"extra": 1, "instances": `+twoFlowers+`}`).Header.Get("X-Ignored-Parameters"))

	for body, cause := range map[string]string{
		`{}`:                                   "no instances",
		`{"instances": []}`:                    "is empty",
		`{"instances": [{}]}`:                  "is empty",
		`{"instances": 3}`:                     "must be a list",
		`{"instances": [[1], [1, 2]]}`:         "ragged",
		`{"instances": [1, [2]]}`:              "is a list",
		`{"instances": [[[[1]]]]}`:             "--max-tensor-rank",
		`{"instances": [[1, 2, 3]]}`:           "does not fit",
		`{"instances": [[1, 2, 3, "x"]]}`:      "FP32 cannot hold",
		`{"instances": [{"a": 1}, {"b": 1}]}`:  "other keys",
		`{"instances": [1], "inputs": [1]}`:    "both",
		`{"inputs": 1, "signature_name": "x"}`: "serving_default",
	} {
		predictV1(t, server, "iris", body).Refused(t, http.StatusBadRequest, cause)
	}
	predictV1(t, server, "absent", `{"instances": [1]}`).Refused(t, http.StatusNotFound, "absent")
	postTo(t, server, "/v1/models/iris:explain", `{"instances": [1]}`).Refused(t, http.StatusNotImplemented, "explainer")
}

func TestV1GivesAClassifiersProbabilitiesAsKServesScikitLearnServerDoes(t *testing.T) {
	command := servertest.Command(t, exampleModels+"iris")
	command.Env = append(os.Environ(), "PREDICT_PROBA=True")
	server := servertest.Launch(t, command)
	server.WaitReady(t)
	rows := apiValue[map[string][][]float64](t, predictV1(t, server, "iris", `{"instances": `+twoFlowers+`}`))["predictions"]
	assert.Empty(t, cmp.Diff([][]float64{{1, 0, 0}, {0, 0, 1}}, rows, cmpopts.EquateApprox(0, 0.1)))
}

func TestV1ListsModelsAndChecksThemBehindTheKey(t *testing.T) {
	broken := addModel(t, t.TempDir(), "", "model.onnx", "no graph")
	server := servertest.Launch(t, servertest.Command(t, "--api-key=secret", exampleModels+"iris", tinyModels+"gpt2", "broken="+broken))
	get := func(path string) servertest.Reply {
		return servertest.Send(t, http.MethodGet, server.URL+path, "", "Authorization", "Bearer secret")
	}
	server.WaitFor(t, "both models", func() bool { return strings.Contains(get("/v1/models").Body, `"models":["gpt2","iris"]`) })
	assert.JSONEq(t, `{"name": "iris", "ready": true}`, get("/v1/models/iris").Body)
	assert.Subset(t, apiValue[map[string]any](t, get("/v1/models/gpt2")), map[string]any{"id": "gpt2", "name": "gpt2", "ready": true})
	assert.Equal(t, http.StatusServiceUnavailable, get("/v1/models/broken").Status)
	assert.Equal(t, http.StatusNotFound, get("/v1/models/absent").Status)
	assert.Equal(t, http.StatusUnauthorized, callAPI(t, server.URL+"/v1/models/iris", nil).Status)
	assert.Equal(t, http.StatusUnauthorized, predictV1(t, server, "iris", `{"instances": `+twoFlowers+`}`).Status)
}

func TestV1OnTextsGoesThroughHooksAndLimits(t *testing.T) {
	servertest.Need(t, "python3")
	const prefix = "def preprocess(request):\n    request['inputs'] = ['hidden ' + text for text in request['inputs']]\n    return request\n"
	server := servertest.Start(t, "--trust-python", "--max-texts=2", tinyModels+"llama", tinyEncoders+"bert-sequence", tinyEncoders+"bert-spans",
		"versioned="+filepath.Dir(addModel(t, t.TempDir()+"/3", tinyEncoders+"bert-sequence")),
		"prefixed="+addModel(t, t.TempDir(), tinyEncoders+"bert-tokens", "handler.star", prefix),
		"counted="+addModel(t, t.TempDir(), tinyEncoders+"bert-sequence", "handler.star", "def postprocess(outputs, request):\n    return [sorted(o) for o in outputs]\n"),
		"endpoint="+addModel(t, t.TempDir(), "", "handler.py", "class EndpointHandler:\n    def __init__(self, path): pass\n    def __call__(self, data): return data\n"))

	want := tinyContinuations(t, "llama")[0]
	generated := predictV1(t, server, "llama", jsonOf(t, map[string]any{"instances": []string{want.Prompt}, "parameters": map[string]any{"max_new_tokens": 24, "return_full_text": false}}))
	assert.Equal(t, map[string][]string{"predictions": {want.Text}}, apiValue[map[string][]string](t, generated))
	assert.JSONEq(t, `{"predictions": [["label", "score"]]}`, predictV1(t, server, "counted", `{"instances": ["a"]}`).Body)
	assert.JSONEq(t, `{"predictions": {"inputs": [1, "a"], "parameters": {"k": 2}}}`, predictV1(t, server, "endpoint", `{"instances": [1, "a"], "parameters": {"k": 2}}`).Body)
	answers := predictV1(t, server, "bert-spans", `{"instances": [{"question": "Where?", "context": "By the old river."}], "parameters": {"top_k": 2}}`)
	assert.Len(t, apiValue[map[string][][]any](t, answers)["predictions"][0], 2)

	assert.Equal(t, predictV1(t, server, "bert-sequence", `{"instances": ["a"]}`).Body, predictV1(t, server, "versioned/versions/3", `{"instances": ["a"]}`).Body)
	predictV1(t, server, "versioned/versions/4", `{"instances": ["a"]}`).Refused(t, http.StatusNotFound, "4")

	long := predictV1(t, server, "bert-sequence", `{"inputs": ["`+strings.Repeat("mill ", 500)+`"]}`)
	assert.Contains(t, long.Header.Get("X-Warnings"), "truncated")
	predictV1(t, server, "prefixed", `{"instances": ["a"]}`).Refused(t, http.StatusBadRequest, "would show the text")
	predictV1(t, server, "bert-sequence", `{"instances": ["a", "b", "c"]}`).Refused(t, http.StatusBadRequest, "instances has 3 texts")
	predictV1(t, server, "bert-sequence", `{"instances": ["a"], "parameters": {"top_k": 2}}`).Refused(t, http.StatusBadRequest, "top_k")
	statistics, err := server.REST.ModelStatistics(t.Context(), "llama", "")
	require.NoError(t, err)
	assert.EqualValues(t, 1, statistics[0].Success.Count)
}

func TestAV2RequestChoosesEitherReplyByNamingItsOutputs(t *testing.T) {
	for flag, usual := range map[string]string{"--device=cpu": "output", "--backend=auto": "output-0"} {
		server := servertest.Start(t, flag, tinyEncoders+"bert-sequence")
		first := func(outputs ...v2.RequestedOutput) string {
			request := textRequest("bert-sequence", nil, "The old mill")
			request.Outputs = outputs
			reply, err := server.GRPC.Infer(t.Context(), request)
			require.NoError(t, err)
			return reply.Outputs[0].Name
		}
		assert.Equal(t, []string{usual, "output-0", "label"}, []string{first(), first(v2.RequestedOutput{Name: "output-0"}), first(v2.RequestedOutput{Name: "label"})})
		metadata, err := server.REST.ModelMetadata(t.Context(), "bert-sequence", "")
		require.NoError(t, err)
		assert.Equal(t, usual, metadata.Outputs[0].Name)
	}
}

func TestPaddingGivesEveryTextAsManyLabels(t *testing.T) {
	server := servertest.Start(t, "--return_offsets_mapping", tinyEncoders+"bert-tokens")
	type labelled struct {
		Predictions [][1][]int
		Outputs     [1]struct{ Shape, Data []int }
	}
	alone := apiValue[labelled](t, predictV1(t, server, "bert-tokens", `{"instances": ["a"]}`))
	both := apiValue[labelled](t, predictV1(t, server, "bert-tokens", `{"instances": ["a", "a a a"]}`))
	short := alone.Predictions[0][0]
	assert.Equal(t, append(short, short[2], short[2]), both.Predictions[0][0])
	assert.Equal(t, []int{2, 5, 2}, both.Outputs[0].Shape)
	assert.Equal(t, []int{0, 0, 0, 1, 0, 0, 0, 0, 0, 0}, both.Outputs[0].Data[:10])
}

func TestRerankUnderKServesPrefixAgreesWithTEIs(t *testing.T) {
	server := servertest.Start(t, "--backend=auto", "ranker="+tinyEncoders+"bert-ranking")
	const texts = `["The mill is by the river.", "Rain.", "Ann went home."]`
	want := apiValue[[]struct {
		Index int
		Score float32
		Text  string
	}](t, postTo(t, server, "/predict", `{"query": "Where?", "return_text": true, "texts": `+texts+`}`))
	got := apiValue[struct {
		Results []json.RawMessage
		Usage   map[string]int
	}](t, postTo(t, server, "/openai/v1/rerank", `{"model": "ranker", "query": "Where?", "top_n": 2, "documents": `+texts+`}`))
	require.Len(t, got.Results, 2)
	for i, result := range got.Results {
		assert.JSONEq(t, jsonOf(t, map[string]any{"index": want[i].Index, "relevance_score": want[i].Score, "document": map[string]string{"text": want[i].Text}}), string(result))
	}
	assert.Positive(t, got.Usage["total_tokens"])
}

func TestAGeneratorTakesKServesAndVLLMsArguments(t *testing.T) {
	server := servertest.Start(t, "--model_name=chat", "--model_dir", tinyModels+"llama", "--backend=auto", "--task=text_generation", "--dtype=float",
		"--max-model-len", "40", "--enforce-eager", "--trust_remote_code", "--tensor-parallel-size=1")
	assert.Contains(t, server.Log(), "argument=--trust-remote-code")
	assert.EqualValues(t, 40, apiValue[map[string]any](t, callAPI(t, server.URL+"/openai/v1/models/chat", nil))["max_model_len"])
	want := tinyContinuations(t, "llama")[0]
	type completion struct{ Choices []struct{ Text string } }
	reply := callAPI(t, server.URL+"/openai/v1/completions", map[string]any{"model": "chat", "prompt": want.Prompt, "max_tokens": 24, "temperature": 0})
	assert.Equal(t, want.Text, apiValue[completion](t, reply).Choices[0].Text)
}

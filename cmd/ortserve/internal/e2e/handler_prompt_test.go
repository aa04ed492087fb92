package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestACallerSeesOnlyThePromptThatItSent(t *testing.T) {
	stored := tinyContinuations(t, "llama")[0]
	const sent = "Who é?"
	preprocess := `def preprocess(request):
    request["inputs"] = [` + jsonOf(t, stored.Prompt) + `] * max(1, len(request["inputs"]))
    request.pop("messages", None)
    request["parameters"].update(max_new_tokens=24, do_sample=False)
    return request
`
	for name, rest := range map[string]string{
		"alone": "", "postprocess": "def postprocess(outputs, request): return outputs", "on_chunk": "def on_chunk(text, request): return text",
	} {
		t.Run(name, func(t *testing.T) {
			server := servertest.Start(t, "m="+addModel(t, t.TempDir(), tinyModels+"llama", "handler.star", preprocess+rest), "--hook-timeout=1h")
			read := func(route, body string, path ...any) string {
				reply := postTo(t, server, route, strings.ReplaceAll(body, "SENT", jsonOf(t, sent)))
				require.Equal(t, http.StatusOK, reply.Status, reply.Body)
				assert.NotContains(t, reply.Body, stored.Prompt, route)
				return joinedTexts(reply.Body, path)
			}
			const full = `"parameters": {"return_full_text": true}}`
			const completion = `{"model": "m", "prompt": SENT, "echo": true, "logprobs": 1`
			for i, text := range []string{
				read("/", `{"inputs": SENT, `+full, 0, "generated_text"),
				read("/generate", `{"inputs": SENT, `+full, "generated_text"),
				read("/generate_stream", `{"inputs": SENT, `+full, "generated_text"),
				read("/v2/models/m/generate", `{"text_input": SENT, `+full, "text_output"),
				read("/v2/models/m/generate_stream", `{"text_input": SENT, `+full, "text_output"),
				read("/v1/completions", completion+"}", "choices", 0, "text"),
				read("/v1/completions", completion+`, "stream": true}`, "choices", 0, "text"),
			} {
				assert.Equal(t, sent+stored.Text, text, i)
			}
			assert.Equal(t, stored.Text, read("/generate_stream", `{"inputs": SENT, `+full, "token", "text"))
			assert.Equal(t, sent, read("/v1/completions", completion+`, "max_tokens": 0}`, "choices", 0, "text"))
			assert.Equal(t, stored.Text, read("/v1/chat/completions",
				`{"model": "m", "messages": [{"role": "user", "content": SENT}], "return_full_text": true}`, "choices", 0, "message", "content"))
			assert.Equal(t, stored.Text, read("/v1/responses", `{"input": SENT, "return_full_text": true}`, "output", 0, "content", 0, "text"))
			assert.Equal(t, stored.Text, read("/v1/messages", `{"messages": [{"role": "user", "content": SENT}], "return_full_text": true}`, "content", 0, "text"))

			// The text is echoed by default on V2.
			request := textRequest("m", nil)
			request.Inputs[0] = v2.NewBytesTensor("text_inputs", []int64{2}, []string{"one", "two"})
			reply, err := server.GRPC.Infer(t.Context(), request)
			require.NoError(t, err)
			assert.Equal(t, []string{"one" + stored.Text, "two" + stored.Text}, outputStrings(t, reply, "generated_text"))

			prefill := apiValue[struct {
				Details struct {
					Prefill []struct {
						Text    string
						Logprob *float64
					}
				}
			}](t, callAPI(t, server.URL+"/generate", `{"inputs": "`+sent+`", "parameters": {"decoder_input_details": true}}`)).Details.Prefill
			var spelt string
			for _, token := range prefill {
				spelt += token.Text
				assert.Nil(t, token.Logprob)
			}
			assert.Equal(t, sent, spelt)

			logprobs := apiValue[struct {
				Choices []struct {
					Logprobs struct {
						Tokens     []string
						TextOffset []int `json:"text_offset"`
					}
				}
			}](t, callAPI(t, server.URL+"/v1/completions", strings.ReplaceAll(completion, "SENT", jsonOf(t, sent))+"}")).Choices[0].Logprobs
			require.Len(t, logprobs.Tokens, len(prefill)+24)
			assert.Equal(t, sent, strings.Join(logprobs.Tokens[:len(prefill)], ""))
			assert.Equal(t, len([]rune(sent)), logprobs.TextOffset[len(prefill)])
		})
	}
}

func TestAnEncoderRepeatsOnlyTheTextsThatWereSent(t *testing.T) {
	const preprocess = `def add(item):
    return "the mill " + item if type(item) == "string" else item | {"texts": [add(text) for text in item["texts"]]}
def preprocess(request):
    return request | {"inputs": [add(item) for item in request["inputs"]]}`
	dir := t.TempDir()
	for _, model := range []string{"bert-ranking", "bert-masks", "xlm-roberta-entailment"} {
		addModel(t, filepath.Join(dir, model), tinyEncoders+model, "handler.star", preprocess)
	}
	addModel(t, dir, "", "xlm-roberta-entailment/model-settings.json", `{"parameters": {"extra": {"task": "zero-shot-classification"}}}`)
	server := servertest.Start(t, dir, "--hook-timeout=1h")
	for route, c := range map[string]struct{ body, want string }{
		"bert-ranking/rerank": {`{"query": "a", "texts": ["b", "c"], "return_text": true}`, `"text":"c"`},
		"bert-masks":          {`{"inputs": "a [MASK]", "parameters": {"top_k": 1}}`, `"sequence":"a [MASK]"`},
	} {
		reply := postTo(t, server, "/models/"+route, c.body).Body
		assert.Contains(t, strings.ReplaceAll(reply, `": `, `":`), c.want)
		assert.NotContains(t, reply, "the mill")
	}
	reply, err := server.GRPC.Infer(t.Context(), textRequest("xlm-roberta-entailment", v2.Parameters{"candidate_labels": "b,c"}, "a"))
	require.NoError(t, err)
	assert.Regexp(t, `"sequence": ?"a"`, outputStrings(t, reply, "output")[0])
}

func TestNoParameterCopiesAHooksText(t *testing.T) {
	const preprocess = `def preprocess(request):
    request["parameters"].update(request.pop("own", {}))
    return request | {"inputs": [text if text == "plain" else "the mill " + text for text in request["inputs"]]}`
	server := servertest.Start(t, "--threads=1", "--hook-timeout=1h",
		"gen="+addModel(t, t.TempDir(), tinyModels+"llama", "handler.star", preprocess),
		"tags="+addModel(t, t.TempDir(), tinyEncoders+"bert-tokens", "handler.star", preprocess))
	for _, c := range []struct {
		model, name      string
		copies, harmless any
	}{
		{"gen", "repetition_penalty", 0.001, 1.2},
		{"gen", "encoder_repetition_penalty", 1000.0, 1.0},
		{"tags", "ignore_labels", "none", "O"},
	} {
		copies := v2.Parameters{c.name: c.copies}
		for api, call := range tensorCalls(t, server) {
			assert.ErrorContains(t, call(textRequest(c.model, copies, "a")), c.name+": this value would show", api)
			assert.NoError(t, call(textRequest(c.model, copies, "plain")), api)
			assert.NoError(t, call(textRequest(c.model, v2.Parameters{c.name: c.harmless}, "a")), api)
		}
		url := server.URL + "/models/" + c.model
		callAPI(t, url, map[string]any{"inputs": "a", "parameters": copies}).Refused(t, http.StatusBadRequest, c.name)
		assert.Equal(t, http.StatusOK, callAPI(t, url, map[string]any{"inputs": "a", "own": copies}).Status, "the hook may set it")
	}
}

func TestAnErrorQuotesNothingThatAHookAdded(t *testing.T) {
	const preprocess = `def preprocess(request):
    return {"inputs": [["the mill", item] for item in request["inputs"]], "parameters": {"function_to_apply": "the mill" if "odd" in request else "none"}}`
	server := servertest.Start(t, "--threads=1", "--hook-timeout=1h", "m="+addModel(t, t.TempDir(), tinyEncoders+"bert-sequence", "handler.star", preprocess))
	for inputs, want := range map[string]string{
		"5": "not 5", `{"text": "a"}`: "the model's handler made an input", `"a", "odd": true`: "function_to_apply: the model's handler made a value",
	} {
		reply := postTo(t, server, "/", `{"inputs": `+inputs+"}")
		assert.Equal(t, http.StatusBadRequest, reply.Status)
		assert.Contains(t, reply.Body, want)
		assert.NotContains(t, reply.Body, "the mill")
	}
}

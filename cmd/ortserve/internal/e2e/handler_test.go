package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

// inBothLanguages serves a repository whose handlers are valid Starlark and Python.
func inBothLanguages(t *testing.T, fill func(dir, file, imports string), test func(t *testing.T, server *servertest.Server, file string), flags ...string) {
	for file, imports := range map[string]string{"handler.star": "#\n", "handler.py": "from ortserve import reject\n"} {
		t.Run(file, func(t *testing.T) {
			if file == "handler.py" {
				servertest.Need(t, "python3")
			}
			dir := t.TempDir()
			fill(dir, file, imports)
			test(t, servertest.Start(t, append([]string{dir, "--trust-python"}, flags...)...), file)
		})
	}
}

const textHooks = `def preprocess(request):
    said = request["messages"][0]["content"] if "messages" in request else request.pop("topic", None) or request["inputs"][0]
    if said == "raise":
        return {}["missing"]
    if said.isdigit():
        reject(int(said), "not today")
    return {"inputs": [%s], "parameters": {"max_new_tokens": 24, "do_sample": False, "return_full_text": False}}

def postprocess(outputs, request):
    return {"generated_text": "<" + outputs[0]["generated_text"] + ">", "types": [0.4, 1.0, 1, True, "1"]}
`

func TestHooksApplyOnEveryAPI(t *testing.T) {
	stored := tinyContinuations(t, "llama")[0]
	want := "<" + stored.Text + ">"
	wantValue := `{"generated_text": ` + jsonOf(t, want) + `, "types": [0.4, 1.0, 1, true, "1"]}`
	// Each route's body, and what leads to the text in its reply or in its events.
	routes := map[string]struct {
		body string
		path []any
	}{
		"/":                            {`{"inputs": %q}`, []any{"generated_text"}},
		"/?":                           {`{"inputs": %q, "stream": true}`, []any{"token", "text"}},
		"/generate":                    {`{"topic": %q}`, []any{"generated_text"}},
		"/generate_stream":             {`{"inputs": %q}`, []any{"token", "text"}},
		"/v1/completions":              {`{"model": "m", "prompt": %q}`, []any{"choices", 0, "text"}},
		"/v1/completions?":             {`{"model": "m", "prompt": %q, "stream": true}`, []any{"choices", 0, "text"}},
		"/v1/chat/completions":         {`{"model": "m", "messages": [{"role": "user", "content": %q}]}`, []any{"choices", 0, "message", "content"}},
		"/v1/chat/completions?":        {`{"model": "m", "messages": [{"role": "user", "content": %q}], "stream": true}`, []any{"choices", 0, "delta", "content"}},
		"/v1/responses":                {`{"input": %q}`, []any{"output", 0, "content", 0, "text"}},
		"/v1/responses?":               {`{"input": %q, "stream": true}`, []any{"delta"}},
		"/v1/messages":                 {`{"messages": [{"role": "user", "content": %q}]}`, []any{"content", 0, "text"}},
		"/v1/messages?":                {`{"messages": [{"role": "user", "content": %q}], "stream": true}`, []any{"delta", "text"}},
		"/v2/models/m/generate":        {`{"text_input": %q}`, []any{"text_output"}},
		"/v2/models/m/generate_stream": {`{"text_input": %q}`, []any{"text_output"}},
		"/v2/models/m/infer":           {`{"topic": %q}`, []any{"outputs", 1, "data", 0}},
		"/v2/models/m/infer_stream":    {`{"inputs": [{"name": "x", "datatype": "BYTES", "shape": [1], "data": [%q]}]}`, []any{"outputs", 1, "data", 0}},
	}
	inBothLanguages(t, func(dir, file, imports string) {
		addModel(t, filepath.Join(dir, "m"), tinyModels+"llama", file, imports+fmt.Sprintf(textHooks, jsonOf(t, stored.Prompt)))
	}, func(t *testing.T, server *servertest.Server, file string) {
		for path, route := range routes {
			reply := postTo(t, server, path, fmt.Sprintf(route.body, "409"))
			assert.Equal(t, http.StatusConflict, reply.Status, path)
			assert.Contains(t, reply.Body, `"not today"`, path)

			reply = postTo(t, server, path, fmt.Sprintf(route.body, "raise"))
			assert.Equal(t, http.StatusBadRequest, reply.Status, path)
			assert.Contains(t, reply.Body, `"`+file+":5: in preprocess: ", path)

			reply = postTo(t, server, path, fmt.Sprintf(route.body, "hello"))
			assert.Equal(t, http.StatusOK, reply.Status, path)
			assert.Equal(t, want, joinedTexts(reply.Body, route.path), path)
		}
		body := postTo(t, server, "/", `{"topic": "hello"}`).Body
		assert.JSONEq(t, wantValue, body)
		assert.Contains(t, body, `[0.4,1.0,1,true,"1"]`)

		// Over gRPC, an input beside the text is a field.
		request := textRequest("m", nil, "raise")
		request.Inputs = append(request.Inputs, v2.NewBytesTensor("topic", []int64{1}, []string{"hello"}))
		reply, err := server.GRPC.Infer(t.Context(), request)
		require.NoError(t, err)
		assert.JSONEq(t, wantValue, outputStrings(t, reply, "output")[0])
		var parts []string
		require.NoError(t, server.GRPC.InferStream(t.Context(), request, func(part *v2.InferResponse) error {
			parts = append(parts, outputStrings(t, part, "generated_text")...)
			return nil
		}))
		assert.Equal(t, []string{want}, parts)
		for said, code := range map[string]codes.Code{"401": codes.Unauthenticated, "403": codes.PermissionDenied, "422": codes.InvalidArgument, "429": codes.ResourceExhausted} {
			_, err = server.GRPC.Infer(t.Context(), textRequest("m", nil, said))
			assert.Equal(t, code, status.Code(err))
			assert.EqualError(t, err, "not today")
		}
	}, "--hook-timeout=1h")
}

func TestAHookThatLoopsIsEnded(t *testing.T) {
	const hook = "def preprocess(request):\n    while request['inputs'] == ['loop']: pass\n    reject(409, 'alive')"
	inBothLanguages(t, func(dir, file, imports string) {
		addModel(t, filepath.Join(dir, "m"), tinyModels+"llama", file, imports+hook)
	}, func(t *testing.T, server *servertest.Server, file string) {
		awaitReply(t, server, "loop", http.StatusGatewayTimeout, file+":3: in preprocess: ", "ran for more than 500ms (--hook-timeout)")
		awaitReply(t, server, "hello", http.StatusConflict, "alive")
	}, "--hook-timeout=500ms", "--max-starlark-steps=2000000000")
}

// awaitReply asks again and again, since on a busy machine a short time limit may end any call anywhere.
func awaitReply(t *testing.T, server *servertest.Server, said string, status int, parts ...string) {
	t.Helper()
	server.WaitFor(t, fmt.Sprintf("a %d with %q", status, parts), func() bool {
		reply := postTo(t, server, "/", `{"inputs": "`+said+`"}`)
		return reply.Status == status && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(reply.Body, part) })
	})
}

// joinedTexts follows path into a JSON body, or into each of its events.
func joinedTexts(body string, path []any) (joined string) {
	for line := range strings.Lines(body) {
		value, _ := v2.ParseJSON([]byte(strings.TrimPrefix(line, "data:")))
		for _, step := range path {
			object, _ := value.(map[string]any)
			list, _ := value.([]any)
			if index, isIndex := step.(int); isIndex && index < len(list) {
				value = list[index]
			} else {
				value = object[fmt.Sprint(step)]
			}
		}
		text, _ := value.(string)
		joined += text
	}
	return joined
}

const tensorHooks = `def preprocess(request):
    scale = request["parameters"].pop("scale", 1)
    tensor = request["inputs"][0]
    return {"inputs": [{"name": "INPUT0", "datatype": "FP32", "data": [[x * scale for x in tensor["data"]]]}], "scale": scale}

def postprocess(outputs, request):
    if request["scale"] == 0:
        return {"shape": outputs[0]["shape"]}
    outputs[0]["parameters"] = {"scale": request["scale"], "whole": 2.0, "count": 2, "flag": True, "text": "2"}
    return outputs + [{"name": "size", "datatype": "INT8", "shape": [1], "data": [len(outputs[0]["data"])]}]
`

func TestHooksOnTensors(t *testing.T) {
	inBothLanguages(t, func(dir, file, imports string) {
		// Beside the version folders, as in a Triton repository.
		addModel(t, filepath.Join(dir, "m", "1"), exampleModels+"echo-fp32")
		addModel(t, filepath.Join(dir, "m"), "", file, imports+tensorHooks)
	}, func(t *testing.T, server *servertest.Server, file string) {
		request := func(scale any, values ...float64) *v2.InferRequest {
			return &v2.InferRequest{ModelName: "m", Parameters: v2.Parameters{"scale": scale}, Inputs: []v2.Tensor{v2.NewTensor("any", []int64{-1}, values)}}
		}
		for _, client := range []v2.Service{server.REST, server.GRPC} {
			reply, err := client.Infer(t.Context(), request(0.4, 5, math.Inf(-1), math.NaN()))
			require.NoError(t, err)
			values, err := v2.Values[float32](reply.Outputs[0])
			require.NoError(t, err)
			assert.Equal(t, "[1 3] [2 -Inf NaN]", fmt.Sprint(reply.Outputs[0].Shape, values))
			want := v2.Parameters{"scale": 0.4, "whole": 2.0, "count": int64(2), "flag": true, "text": "2"}
			assert.Equal(t, want, reply.Outputs[0].Parameters)
			assert.Empty(t, reply.Parameters)

			selecting := request(1.0, 5, 6)
			selecting.Outputs = []v2.RequestedOutput{{Name: "size"}}
			reply, err = client.Infer(t.Context(), selecting)
			require.NoError(t, err)
			assert.Equal(t, []v2.Tensor{v2.NewTensor("size", []int64{1}, []int8{2})}, reply.Outputs)

			reply, err = client.Infer(t.Context(), request(int64(0), 5))
			require.NoError(t, err)
			assert.Equal(t, []string{`{"shape": [1, 1]}`}, outputStrings(t, reply, "output"))

			_, err = client.Infer(t.Context(), request(1.0, make([]float64, 200)...))
			assert.EqualError(t, err, file+`: postprocess returned bad outputs: "size": element 0 is 200, which INT8 cannot hold`)
		}
	})
}

func TestHooksOnEncoders(t *testing.T) {
	dir := t.TempDir()
	const count = "def postprocess(outputs, request):\n    return [len(output) for output in outputs]"
	addModel(t, filepath.Join(dir, "plain"), tinyEncoders+"sentences-mean")
	addModel(t, filepath.Join(dir, "short"), tinyEncoders+"sentences-mean", "handler.star", `
def preprocess(request):
    return request | {"inputs": ["query: " + text for text in request["inputs"]]}
def postprocess(outputs, request):
    return [vector[:2] for vector in outputs]`)
	addModel(t, filepath.Join(dir, "hidden"), tinyEncoders+"sentences-mean", "handler.star", count)
	addModel(t, filepath.Join(dir, "labels"), tinyEncoders+"bert-sequence", "handler.star", count)
	addModel(t, filepath.Join(dir, "masks"), tinyEncoders+"bert-masks", "handler.star", count)
	server := servertest.Start(t, dir)

	var plain [][]float32
	require.NoError(t, json.Unmarshal([]byte(postTo(t, server, "/models/plain/embed", `{"inputs": "query: a"}`).Body), &plain))
	assert.JSONEq(t, jsonOf(t, [][]float32{plain[0][:2]}), postTo(t, server, "/models/short/embed", `{"inputs": "a"}`).Body)

	var list struct {
		Data []struct{ Embedding []float32 }
	}
	require.NoError(t, json.Unmarshal([]byte(postTo(t, server, "/v1/embeddings", `{"model": "short", "input": "a"}`).Body), &list))
	require.Len(t, list.Data, 1)
	assert.Len(t, list.Data[0].Embedding, 2)
	reply := postTo(t, server, "/v1/embeddings", `{"model": "hidden", "input": "a"}`)
	assert.Equal(t, http.StatusBadRequest, reply.Status)
	assert.Contains(t, reply.Body, "handler")

	request := textRequest("hidden", nil, "a")
	request.Outputs = []v2.RequestedOutput{{Name: "embedding"}}
	_, err := server.GRPC.Infer(t.Context(), request)
	assert.ErrorContains(t, err, "this model's handler gives output")

	// A lone text still has one output of its own.
	assert.JSONEq(t, "[2]", postTo(t, server, "/models/labels", `{"inputs": "a", "parameters": {"top_k": 2}}`).Body)
	assert.JSONEq(t, "[3]", postTo(t, server, "/models/masks", `{"inputs": "a [MASK]", "parameters": {"top_k": 3}}`).Body)
}

func TestTheFLANHooksExample(t *testing.T) {
	dir := t.TempDir()
	addModel(t, filepath.Join(dir, "plain"), tinyFLAN)
	addModel(t, filepath.Join(dir, "hooks"), tinyFLAN, "handler.star", string(readFile(t, exampleHandlers+"flan-t5-hooks/handler.star")))
	server := servertest.Start(t, dir)
	plain := func(tokens int, texts ...string) string {
		reply, err := server.REST.Infer(t.Context(), textRequest("plain", v2.Parameters{"max_new_tokens": tokens}, texts...))
		require.NoError(t, err)
		return jsonOf(t, map[string]any{"outputs": outputStrings(t, reply, "generated_text")})
	}
	for body, want := range map[string]string{
		`{"inputs": "The mill"}`:                                     plain(128, "The mill"),
		`{"input": ["The mill"]}`:                                    plain(128, "The mill"),
		`{"texts": ["The mill", "A"]}`:                               plain(128, "The mill", "A"),
		`{"texts": "The mill", "parameters": {"max_new_tokens": 3}}`: plain(3, "The mill"),
		`{}`: `{"error": "send inputs, input or texts"}`,
	} {
		reply := postTo(t, server, "/models/hooks", body)
		assert.JSONEq(t, want, reply.Body, body)
		assert.Empty(t, reply.Header.Get("X-Ignored-Parameters"))
	}
}

func TestAHandlerReloadsAndIsExportedWithItsModel(t *testing.T) {
	servertest.Need(t, "python3")
	says := func(word string) string { return "def postprocess(outputs, request):\n    return '" + word + "'" }
	dir := t.TempDir()
	addModel(t, filepath.Join(dir, "m", "weights"), tinyModels+"llama")
	model := addModel(t, filepath.Join(dir, "m"), "", "model-settings.json", `{"parameters": {"uri": "weights"}}`)
	server := servertest.Start(t, dir, "--trust-python")
	const body = `{"inputs": "a", "parameters": {"max_new_tokens": 1}}`
	reload := func(files ...string) error {
		addModel(t, model, "", files...)
		return server.REST.LoadModel(t.Context(), "m", nil)
	}
	answer := func() string { return strings.TrimSpace(postTo(t, server, "/", body).Body) }

	require.NoError(t, reload("handler.star", says("one")))
	assert.Equal(t, `"one"`, answer())
	require.NoError(t, reload("handler.star", says("two")))
	assert.Equal(t, `"two"`, answer())
	assert.ErrorContains(t, reload("handler.star", "\ndef postprocess(:"), "the earlier copy is still serving: handler.star:2:")
	assert.ErrorContains(t, reload("handler.py", "from words.last import postprocess"), "has both handler.star and handler.py")
	assert.Equal(t, `"two"`, answer())
	require.NoError(t, os.Remove(filepath.Join(model, "handler.star")))
	require.NoError(t, reload("words/last.py", says("three")))
	assert.Equal(t, `"three"`, answer())
	require.NoError(t, reload("words/last.py", says("four")))
	assert.Equal(t, `"four"`, answer())

	output := t.TempDir()
	printed, err := exec.Command(servertest.Binary(t), "pull", dir, "--trust-python", "--output", output).CombinedOutput()
	require.NoError(t, err, string(printed))
	assert.NoDirExists(t, filepath.Join(output, "weights"))
	require.NoError(t, os.RemoveAll(model))
	server = servertest.Start(t, output, "--trust-python")
	assert.Equal(t, `"four"`, answer())
}

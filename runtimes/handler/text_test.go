package handler

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/jsontree"
)

const examples = "../../examples/handlers/"

// folder is a model's files on disk, with no subfolders.
type folder string

func (f folder) String() string { return string(f) }

func (f folder) List(context.Context) (names []string, _ error) {
	entries, err := os.ReadDir(string(f))
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (f folder) Stat(_ context.Context, name string) (runtimes.FileInfo, error) {
	_, err := os.Stat(filepath.Join(string(f), name))
	return runtimes.FileInfo{}, err
}

func (f folder) Fetch(_ context.Context, name string) (string, error) {
	return filepath.Join(string(f), name), nil
}

func folderWith(t *testing.T, name, code string) folder {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(code), 0o644))
	return folder(dir)
}

// parrot is a runtime and its model, which continues any text with its pieces.
type parrot struct {
	runtimes.Runtime
	runtimes.Model
	codecs.TextModel
	pieces []string
	heard  resolve.GenerateCall
}

func (p *parrot) Load(context.Context, runtimes.Spec) (runtimes.Model, error) { return p, nil }
func (p *parrot) Info() runtimes.Info                                         { return runtimes.Info{Task: codecs.TaskTextGeneration} }
func (p *parrot) TextInfo() codecs.TextInfo                                   { return codecs.TextInfo{Task: codecs.TaskTextGeneration} }
func (p *parrot) Close() error                                                { return nil }

func (p *parrot) Generate(_ context.Context, call resolve.GenerateCall, result *codecs.Result, emit func(codecs.Chunk) error) error {
	p.heard = call
	whole := codecs.Generation{Text: strings.Join(p.pieces, ""), FinishReason: codecs.FinishLength}
	for _, piece := range p.pieces {
		whole.Tokens = append(whole.Tokens, codecs.Token{ID: 7, Text: piece})
	}
	generations := slices.Repeat([]codecs.Generation{whole}, len(call.Texts)*call.Options.NumReturnSequences)
	for step, token := range whole.Tokens {
		for i := 0; i < len(generations) && emit != nil; i++ {
			chunk := codecs.Chunk{Index: i, Text: token.Text, Token: token}
			if step == len(p.pieces)-1 {
				chunk.Finished = &whole
			}
			if err := emit(chunk); err != nil {
				return err
			}
		}
	}
	result.Generations = generations
	return nil
}

func choose(t *testing.T, files folder, options Options, plain runtimes.Runtime) (runtimes.Runtime, error) {
	host := runtimes.Host{Logger: slog.New(slog.DiscardHandler), MaxQueue: 8, CacheDir: t.TempDir()}
	return New(host, options)(t.Context(), runtimes.Spec{Files: files}, func() (runtimes.Runtime, error) { return plain, nil })
}

func around(t *testing.T, files folder) (codecs.TextModel, *parrot) {
	t.Helper()
	inner := &parrot{pieces: []string{"a", "b"}}
	var err error
	inner.TextModel, err = resolve.Generation(inner, resolve.Config{Task: codecs.TaskTextGeneration})
	require.NoError(t, err)
	runtime, err := choose(t, files, Options{TrustPython: true}, inner)
	require.NoError(t, err)
	model, err := runtime.Load(t.Context(), runtimes.Spec{Files: files})
	require.NoError(t, err)
	t.Cleanup(func() { model.Close() })
	return model.(codecs.TextModel), inner
}

func ask(texts ...any) *codecs.Request {
	return &codecs.Request{Inputs: codecs.PartsOf(texts...), Parameters: v2.Parameters{"details": true, "return_full_text": false}}
}

func TestTheExtractExampleCleansJSON(t *testing.T) {
	model, inner := around(t, examples+"extract")
	for said, want := range map[string]string{
		"Sure!\n```json\n{\"city\": \"Oslo\", \"name\": \"Åse\", \"age\": 3,\n}\n```": `[{"name":"Åse","city":"Oslo"}]`,
		`{"name": "Åse", "ci`: `[{"name":null,"city":null}]`,
	} {
		inner.pieces = []string{said}
		result, err := model.Respond(t.Context(), ask("Åse\nlives in Oslo."), nil)
		require.NoError(t, err)
		assert.Equal(t, want, string(result.Value))
	}
	assert.True(t, strings.HasSuffix(inner.heard.Texts[0], "Text: Åse lives in Oslo.\nJSON:"))
	assert.Equal(t, 48, inner.heard.Options.MaxNewTokens)

	_, err := model.Respond(t.Context(), ask(), nil)
	assert.Equal(t, &v2.StatusError{Status: 422, Message: "send the text to read in inputs"}, err)
}

func TestTheRedactExampleHoldsWhereverAStreamIsCut(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("needs python3")
	}
	const said, want = "Write to jo.do@example.org or ring +44 20 7946 0958 by 5", "Write to [email] or ring [number] by 5"
	model, inner := around(t, examples+"redact")
	for cut := 1; cut < len(said); cut++ {
		inner.pieces = []string{said[:cut], said[cut:]}
		var streamed [2]string
		result, err := model.Respond(t.Context(), ask("I am me@example.com", "Hi"), func(_ *codecs.Result, chunk codecs.Chunk) error {
			streamed[chunk.Index] += chunk.Text
			assert.Contains(t, []string{chunk.Text, ""}, chunk.Token.Text)
			return nil
		})
		require.NoError(t, err)
		assert.Equal(t, [2]string{want, want}, streamed)
		assert.Equal(t, want, result.Generations[1].Text)
	}
	assert.Equal(t, "I am [email]", inner.heard.Texts[0])

	result, err := model.Respond(t.Context(), ask("Hi"), nil)
	require.NoError(t, err)
	assert.Equal(t, codecs.Generation{Text: want, FinishReason: codecs.FinishLength}, result.Generations[0], "no tokens either")
}

func TestTheBytesOfAHiddenCharacterAreHiddenToo(t *testing.T) {
	model, inner := around(t, folderWith(t, "handler.star", `def on_chunk(text, request): return text.replace("한", "")`))
	inner.pieces = []string{"", "", "한", "a"}
	var ids []int32
	result, err := model.Respond(t.Context(), ask("Hi"), func(_ *codecs.Result, chunk codecs.Chunk) error {
		ids = append(ids, chunk.Token.ID)
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, []int32{0, 0, 0, 7}, ids)
	assert.Equal(t, []codecs.Token{{ID: 7, Text: "a", Bytes: "a"}}, result.Generations[0].Tokens)
}

func TestAValueBecomesTexts(t *testing.T) {
	for value, want := range map[string][]string{
		`outputs`:                        {"ab", "ab"},
		`["x", {"generated_text": "y"}]`: {"x", "y"},
		`[{"b": 1.0, "a": None}, [1]]`:   {`{"b":1.0,"a":null}`, "[1]"},
		`[["x", "y"]]`:                   {"x", "y"},
		`"x"`:                            {"x", "x"},
		`{"count": len(outputs)}`:        {`{"count":2}`, `{"count":2}`},
	} {
		model, _ := around(t, folderWith(t, "handler.star", "def postprocess(outputs, request):\n  return "+value))
		var streamed []string
		result, err := model.Respond(t.Context(), ask("1", "2"), func(_ *codecs.Result, chunk codecs.Chunk) error {
			streamed = append(streamed, chunk.Text)
			return nil
		})
		require.NoError(t, err)
		assert.Equal(t, want, streamed, value)
		assert.True(t, json.Valid(result.Value))
		assert.Equal(t, value == "outputs", len(result.Generations[0].Tokens) > 0, "only an unchanged text keeps its tokens")
	}
}

func TestOnlyTheCallersLeftoversAreReported(t *testing.T) {
	model, inner := around(t, folderWith(t, "handler.star", `
def preprocess(request):
    request["note"] = request.pop("style")
    request["parameters"]["max_new_tokens"] += 1
    request["parameters"].update(temperature = 0.4, tempo = 1)
    return request
def postprocess(outputs, request):
    return request["note"]
`))
	req := &codecs.Request{Inputs: codecs.PartsOf("x"), Parameters: v2.Parameters{"max_tokens": int64(2)}, Fields: v2.Parameters{"style": "terse", "stray": true}}
	result, err := model.Respond(t.Context(), req, nil)
	require.NoError(t, err)
	assert.Equal(t, `"terse"`, string(result.Value))
	assert.Equal(t, []string{"stray", "tempo"}, result.Ignored)
	assert.Equal(t, 3, inner.heard.Options.MaxNewTokens)
	assert.Equal(t, 0.4, inner.heard.Options.Temperature)
	assert.True(t, inner.heard.Options.DoSample)
}

func TestASchemaKeepsItsOrderThroughAHook(t *testing.T) {
	model, inner := around(t, folderWith(t, "handler.star", `
def preprocess(request):
    request["parameters"]["json_schema"] = request["parameters"]["json_schema"].replace("<a>", "b")
    return request
`))
	req := ask("x")
	req.Parameters["json_schema"] = jsontree.Object{}.With("properties", jsontree.Object{}.With("z", true).With("<a>", true))
	_, err := model.Respond(t.Context(), req, nil)
	require.NoError(t, err)
	assert.Equal(t, `{"properties":{"z":true,"b":true}}`, jsontree.Text(inner.heard.Options.Constraint.JSONSchema))
}

func TestAHookMustReturnTheRightThing(t *testing.T) {
	for code, want := range map[string]string{
		"def preprocess(r): pass":                                    "handler.star: preprocess returned None; it must return the request",
		"def preprocess(r): return {'inputs': 'x'}":                  `must leave a list in request["inputs"]`,
		"def preprocess(r): return r | {'parameters': []}":           `must leave a dict in request["parameters"]`,
		"def preprocess(r): return r | {'parameters': {'top_p': 7}}": "top_p",
		"def on_chunk(text, r): pass":                                "handler.star: on_chunk returned None; it must return the text to send",
		"def on_chunk(text, r): return 1":                            "on_chunk must return a string, not 1",
		"def postprocess(outputs, r): print(outputs)":                "postprocess returned None; it must return the reply",
		"def preprocess(r): return r['inputs']":                      `preprocess must return the request, not ["x"]`,
	} {
		model, _ := around(t, folderWith(t, "handler.star", code))
		_, err := model.Respond(t.Context(), ask("x"), nil)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}
}

func TestWhichPythonFileIsAnEndpoint(t *testing.T) {
	const helper = "\ndef preprocess(text): pass"
	for code, want := range map[string]bool{
		"class EndpointHandler():" + helper:                    true,
		"from impl import EndpointHandler" + helper:            true,
		"from impl import (\n    EndpointHandler,\n)" + helper: true,
		"EndpointHandler = Mine" + helper:                      true,
		"from impl import *":                                   true,
		"# Once an EndpointHandler." + helper:                  false,
		"from impl import postprocess":                         false,
	} {
		runtime, err := choose(t, folderWith(t, "handler.py", code), Options{}, &parrot{})
		require.NoError(t, err)
		_, isEndpoint := runtime.(endpointRuntime)
		assert.Equal(t, want, isEndpoint, code)
	}
}

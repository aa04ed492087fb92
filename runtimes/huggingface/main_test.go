package huggingface

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/codecs/tensors"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/generate"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// The clock that times out regular expressions stops by itself, some time after the last match.
func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
}

// folder is a model's files on disk.
type folder string

func tiny(name string) folder { return folder(filepath.Join("testdata", "tiny", name)) }

func (f folder) String() string { return string(f) }

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) List(context.Context) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(string(f)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	})
	return names, err
}

func (f folder) Stat(_ context.Context, name string) (runtimes.FileInfo, error) {
	info, err := os.Stat(f.path(name))
	if err != nil {
		return runtimes.FileInfo{}, err
	}
	return runtimes.FileInfo{Size: info.Size(), Identity: fmt.Sprint(f.path(name), info.Size(), info.ModTime())}, nil
}

func (f folder) Fetch(_ context.Context, name string) (string, error) { return f.path(name), nil }

// edited is a copy of the folder, with these keys of config.json replaced.
func (f folder) edited(t *testing.T, changes map[string]any) folder {
	edited := folder(t.TempDir())
	require.NoError(t, os.CopyFS(string(edited), os.DirFS(string(f))))
	var config map[string]any
	f.readJSON(t, source.ConfigFile, &config)
	maps.Copy(config, changes)
	text, err := json.Marshal(config)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(edited.path(source.ConfigFile), text, 0o644))
	return edited
}

func (f folder) readJSON(t *testing.T, name string, into any) {
	data, err := os.ReadFile(f.path(name))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, into))
}

// expectation is written by testdata/make_tiny.py.
type expectation struct {
	Prompt    string
	PromptIDs []int32 `json:"prompt_ids"`
	Logits    []float32
	Tokens    []int32
	Logprobs  []float32
	Text      string
}

func (f folder) expected(t *testing.T) (all []expectation) {
	f.readJSON(t, "expected.json", &all)
	return all
}

type generator struct{ *generate.Model }

func loadOn(t *testing.T, host runtimes.Host, spec runtimes.Spec) *generator {
	t.Helper()
	model, err := New(host, Options{}).Load(t.Context(), spec)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	return &generator{model.(*generate.Model)}
}

func load(t *testing.T, files folder) *generator {
	t.Helper()
	return loadOn(t, orttest.Host(t), runtimes.Spec{Files: files, Device: "cpu"})
}

// recorder keeps the typed results that pass through the codec.
type recorder struct {
	*generator
	generations []codecs.Generation
}

func (r *recorder) Respond(ctx context.Context, req *codecs.Request, emit func(*codecs.Result, codecs.Chunk) error) (*codecs.Result, error) {
	result, err := r.generator.Respond(ctx, req, emit)
	if err == nil {
		r.generations = result.Generations
	}
	return result, err
}

// textRequest asks for 24 new tokens, with details and without the prompt,
// unless the parameters say otherwise.
func textRequest(parameters v2.Parameters, texts ...string) *v2.InferRequest {
	all := v2.Parameters{"max_new_tokens": int64(24), "return_full_text": false, "details": true}
	for name, value := range parameters {
		if n, isInt := value.(int); isInt {
			value = int64(n)
		}
		all[name] = value
	}
	return &v2.InferRequest{Parameters: all, Inputs: []v2.Tensor{v2.NewBytesTensor("text_inputs", []int64{-1}, texts)}}
}

func (g *generator) try(ctx context.Context, parameters v2.Parameters, texts ...string) ([]codecs.Generation, error) {
	r := &recorder{generator: g}
	_, err := tensors.Model{TextModel: r}.Infer(ctx, textRequest(parameters, texts...))
	return r.generations, err
}

// generate passes over the table of parameters.
func (g *generator) generate(ctx context.Context, text string, options codecs.GenerateOptions, emit func(codecs.Chunk) error) ([]codecs.Generation, error) {
	result := &codecs.Result{Options: options}
	err := g.Generate(ctx, resolve.GenerateCall{Texts: []string{text}, Options: options}, result, emit)
	return result.Generations, err
}

func (g *generator) one(t *testing.T, parameters v2.Parameters, text string) codecs.Generation {
	t.Helper()
	generations, err := g.try(t.Context(), parameters, text)
	require.NoError(t, err)
	return generations[0]
}

func tokenIDs(generation codecs.Generation) (ids []int32) {
	for _, token := range generation.Tokens {
		ids = append(ids, token.ID)
	}
	return ids
}

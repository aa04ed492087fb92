package models

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

func huggingFaceSettings(extra string) string {
	return `{"implementation": "mlserver_huggingface.HuggingFaceRuntime", "parameters": {"extra": {` + extra + `}}}`
}

func TestATokenizerComesFromTheHubOrFromTheSource(t *testing.T) {
	h := newHarness(t, files{
		"hub/model-settings.json":    huggingFaceSettings(`"pretrained_model": "org/a", "pretrained_tokenizer": "org/b"`),
		"beside/model-settings.json": huggingFaceSettings(`"pretrained_model": "org/a", "pretrained_tokenizer": "../words"`),
		"top/model-settings.json":    huggingFaceSettings(`"pretrained_model": "org/a", "pretrained_tokenizer": "words"`),
		"same/model-settings.json":   huggingFaceSettings(`"pretrained_model": "org/a", "pretrained_tokenizer": "org/a"`),
		"words/tokenizer.json":       "a",
	}).started()
	assert.Equal(t, "org/b", h.spec("hub").Tokenizer.String())
	assert.Nil(t, h.spec("same").Tokenizer)
	for _, name := range []string{"beside", "top"} {
		names, err := h.spec(name).Tokenizer.List(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{"tokenizer.json"}, names)
	}

	loads := h.loads.Load()
	require.NoError(t, h.load("top"))
	assert.Equal(t, loads, h.loads.Load())
	h.write(files{"words/tokenizer.json": "changed"})
	require.NoError(t, h.load("top"))
	assert.Equal(t, loads+1, h.loads.Load())

	outside := t.TempDir()
	require.NoError(t, os.Symlink(outside, h.path("link")))
	for _, target := range []string{outside, "../..", "../link"} {
		h.write(files{"top/model-settings.json": huggingFaceSettings(`"pretrained_model": "org/a", "pretrained_tokenizer": "` + target + `"`)})
		requireKind(t, v2.Invalid, h.load("top"), "pretrained_tokenizer", "does not lead to a file inside")
	}
}

func TestModelKwargsSayWhereAModelIsAndRuns(t *testing.T) {
	h := newHarness(t, files{"m/model-settings.json": huggingFaceSettings(`"pretrained_model": "org/a", "model_kwargs": {
		"revision": "v2", "device_map": "cuda:1", "subfolder": "onnx", "file_name": "model_q4.onnx", "torch_dtype": "float16"}`)}).started()
	spec := h.spec("m")
	assert.Equal(t, []any{"org/a@v2", "cuda:1"}, []any{spec.Files.String(), spec.Device})
	assert.Equal(t, v2.Parameters{"file": "onnx/model_q4.onnx", "model_kwargs": map[string]any{"torch_dtype": "float16"}}, spec.Extra)
}

func TestATaskAloneTakesTransformersDefaultModel(t *testing.T) {
	task := huggingFaceSettings(`"task": "translation", "task_suffix": "_en_to_de"`)
	t.Run("in a file", func(t *testing.T) {
		h := newHarness(t, files{"alone/model-settings.json": task, "own/model-settings.json": task, "own/config.json": "a"}).started()
		assert.Equal(t, "google-t5/t5-base", h.spec("alone").Files.String())
		assert.Equal(t, "a", h.answer("own"))

		h.write(files{"copying/model-settings.json": task, "copying/model.safetensors": "a"})
		requireKind(t, v2.Invalid, h.load("copying"), "config.json")
	})
	t.Run("in the variables", func(t *testing.T) {
		h := newHarness(t, nil)
		h.startFromEnvironment(files{
			"MLSERVER_MODELS_DIR": h.dir, "MLSERVER_MODEL_NAME": "m", "MLSERVER_MODEL_HUGGINGFACE_TASK": "text-generation",
			"MLSERVER_MODEL_HUGGINGFACE_PRETRAINED_TOKENIZER": t.TempDir(), "MLSERVER_MODEL_HUGGINGFACE_MODEL_KWARGS": `{"revision": "v2"}`,
		})
		assert.Equal(t, "openai-community/gpt2@v2", h.spec("m").Files.String())
		assert.NotNil(t, h.spec("m").Tokenizer)
	})
}

func TestMLServersClassBringsItsWayOfScoringAnswers(t *testing.T) {
	const model = `"task": "question-answering", "pretrained_model": "org/a"`
	h := newHarness(t, files{
		"mlserver/model-settings.json": huggingFaceSettings(model),
		"chosen/model-settings.json":   huggingFaceSettings(model + `, "merge_answers": true`),
		"own/model-settings.json":      `{"parameters": {"extra": {` + model + `}}}`,
	}).started()
	for name, want := range map[string]any{"mlserver": false, "chosen": true, "own": nil} {
		assert.Equal(t, want, h.spec(name).Extra["merge_answers"], name)
	}
}

package models

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPreparedFoldersServeTheSame(t *testing.T) {
	triton := files{
		"t/config.pbtxt": `name: "t" max_batch_size: 4 default_model_filename: "q.onnx" version_policy { all {} }
			output { name: "y" data_type: TYPE_FP32 dims: 2 label_filename: "labels.txt" }`,
		"t/labels.txt": "cat\ndog\n", "t/1/q.onnx": "t1", "t/2/q.onnx": "t2",
	}
	for name, content := range map[string]files{
		"one bare model": {"config.json": "a"},
		"one Hub model": {"model-settings.json": `{"name": "gpt", "max_batch_size": 3, "parameters": {"version": "v2",
			"extra": {"pretrained_model": "org/gpt", "pretrained_tokenizer": "org/gpt", "device": 0, "generation": {"top_p": 0.5}}}}`},
		"one Triton version": {"config.pbtxt": "max_batch_size: 4", "7/model.onnx": "a"},
		"Triton versions":    triton,
		"several models": {
			"a.onnx": "a", "b/3/model.onnx": "b", "settings.json": `{"http_port": 9000}`,
			"c/model-settings.json": `{"parameters": {"uri": "../a.onnx", "version": "x"}}`,
			"d/model-settings.json": `{"name": "c", "parameters": {"uri": "../a.onnx", "version": "y"}}`,
			"e/model.onnx":          "e",
		},
	} {
		t.Run(name, func(t *testing.T) {
			source, output := newHarness(t, content), newHarness(t, nil)
			source.options.DType = "int8"
			require.NoError(t, prepare(t, source.options, output.dir))
			assert.Zero(t, source.loads.Load())

			require.NoError(t, output.started().StartupError())
			assert.Equal(t, source.started().served(), output.served())
			assert.Equal(t, source.Models(), output.Models())
			assert.Zero(t, output.hubOpens.Load())
			for _, m := range source.Models() {
				want, got := source.spec(m.Name), output.spec(m.Name)
				want.Files, want.File, got.Files, got.File = nil, "", nil, ""
				assert.Equal(t, want, got)
			}
			want, err := ReadServerSettings(source.options.Sources, source.options.Getenv)
			require.NoError(t, err)
			got, err := ReadServerSettings(output.options.Sources, output.options.Getenv)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		})
	}
}

func TestPrepareDropsAFileNameThatTheOutputLacks(t *testing.T) {
	source := newHarness(t, files{"model-settings.json": `{"parameters": {"extra": {"file": "b.onnx"}}}`, "a.onnx": "a", "b.onnx": "b"})
	output := newHarness(t, nil)
	require.NoError(t, prepare(t, source.options, output.dir))
	assert.Equal(t, files{"top": "b"}, output.started().served())
}

func TestPrepareFailures(t *testing.T) {
	h := newHarness(t, files{"a.onnx": "corrupt", "b.onnx": "b"})
	assert.ErrorContains(t, prepare(t, h.options, ""), `model "a": the graph is not a protobuf`)
	assert.EqualValues(t, 1, h.prepared.Load(), "one broken model must not stop the others")

	output := t.TempDir()
	require.Error(t, prepare(t, h.options, output))
	left, err := os.ReadDir(output)
	require.NoError(t, err)
	assert.Empty(t, left)

	assert.ErrorContains(t, prepare(t, h.options, h.dir), "must be new or empty")
	assert.ErrorContains(t, prepare(t, h.sources("absent").options, ""), "does not exist")
}

func prepare(t *testing.T, options Options, outputDir string) error {
	_, err := New(options).Prepare(t.Context(), outputDir)
	return err
}

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface"
	"github.com/ortserve/ortserve/runtimes/onnx"
)

// llamaWithFiles copies the tiny model, and lays these files over it.
func llamaWithFiles(t *testing.T, files map[string]string, savedAs encoding.Encoding) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(tinyModels+"llama")))
	for name, text := range files {
		data, err := savedAs.NewEncoder().Bytes([]byte(strings.ReplaceAll(text, "\n", "\r\n")))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return dir
}

func TestSettingsFilesAsPeopleSaveThem(t *testing.T) {
	config, err := os.ReadFile(tinyModels + "llama/config.json")
	require.NoError(t, err)
	files := map[string]string{
		"config.json":            strings.Replace(string(config), "{", `{"time_step_limit": [0.0, Infinity], "hidden_size": 1,`, 1),
		"generation_config.json": "{\n\"max_new_tokens\": \"3\"\n}\n",
		"model-settings.json":    "{\n\"name\": \"llama\",\n\"parameters\": {\"extra\": {\"max_context\": \"64.0\"}}\n}\n",
		"settings.json":          "{\n\"server_name\": \"café\",\n\"debug\": \"False\"\n}\n",
	}
	for name, savedAs := range map[string]encoding.Encoding{
		"UTF-8 with a BOM": unicode.UTF8BOM,
		"UTF-16LE":         unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":         unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		t.Run(name, func(t *testing.T) {
			c := newEmptyCaches(t)
			server := c.launch(llamaWithFiles(t, files, savedAs))
			server.WaitReady(t)
			assertAnswersAsLlama(t, server)
			assert.Contains(t, servertest.Send(t, "GET", server.URL+"/v2", "").Body, "café")
			reply := servertest.Send(t, "POST", server.URL+"/v2/models/llama/infer",
				`{"inputs": [{"name": "t", "datatype": "BYTES", "shape": [1], "data": ["The old mill"]}], "outputs": [{"name": "generated_tokens"}]}`)
			assert.Contains(t, reply.Body, `"data":[3]`)
		})
	}
}

func TestAFaultInASettingsFileIsPlacedAndExplained(t *testing.T) {
	c := newEmptyCaches(t)
	for _, name := range []string{"config.json", "generation_config.json", "model-settings.json", "settings.json"} {
		for text, want := range map[string]string{
			"{\n  \"a\": 1,\n}":        "line 2, column 9: trailing comma",
			"{\n  // why\n  \"a\": 1}": "line 2, column 3: JSON has no comments",
			"{\n  'a': 1}":             "line 2, column 3",
		} {
			dir := llamaWithFiles(t, map[string]string{name: text}, unicode.UTF8BOM)
			assert.Contains(t, c.refusal(dir), name+": invalid JSON at "+want)
		}
	}
	dir := llamaWithFiles(t, map[string]string{"config.pbtxt": "# why\n// why"}, unicode.UTF8BOM)
	assert.Contains(t, c.refusal(dir), "config.pbtxt: line 2, column 1: expected a field name (a comment starts with #)")
}

// Users keep these in their settings, so a later release may only add to them.
func TestStoredKeysOfExtraAreStillRead(t *testing.T) {
	var host runtimes.Host
	assert.Subset(t, huggingface.New(host, huggingface.Options{}).Settings(), strings.Fields(`generation defaults strict_parameters
		max_context max_sequences prefix_cache_tokens speculate provider_options threads merge_answers entailment_label file intra_op_threads inter_op_threads
		optimum_model framework model_kwargs pretrained_tokenizer`))
	assert.Subset(t, onnx.New(host).Settings(), strings.Fields(`file threads provider_options warmup_shapes batch_quantized
		match_dimensions max_memory strict_parameters`))
}

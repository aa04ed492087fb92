package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestPullCopiesNoSecretAndWidensNoMode(t *testing.T) {
	servertest.Need(t, "python3")
	dir := addModel(t, t.TempDir(), "", "settings.json", `{"server_name": "kept", "tracing_server": "https://me:sesame@collector"}`)
	addModel(t, filepath.Join(dir, "text"), tinyModels+"llama", "model-settings.json", `{"_api_key": "sesame", "parameters": {"extra": {
		"hf_token": "sesame", "model_kwargs": {"token": "sesame", "use_auth_token": "sesame", "proxies": {"https": "http://me:sesame@proxy"}, "max_new_tokens": 2}}}}`,
		"handler.py", "def preprocess(request): return request", "private/prompt.txt", "hush")
	addModel(t, filepath.Join(dir, "graph", "1"), exampleModels+"echo-fp32")
	addModel(t, dir, "", "graph/config.pbtxt", `backend: "onnxruntime"`)
	modes := map[string]fs.FileMode{
		"settings.json": 0o640, "text/model-settings.json": 0o600, "text/model.safetensors": 0o600, "text/handler.py": 0o600,
		"text/private": 0o700, "text/private/prompt.txt": 0o400, "graph/config.pbtxt": 0o600, "graph/1/model.onnx": 0o640,
	}
	for name, mode := range modes {
		require.NoError(t, os.Chmod(filepath.Join(dir, name), mode))
	}
	output := t.TempDir()
	printed, err := exec.Command(servertest.Binary(t), "pull", dir, "--trust-python", "--output", output).CombinedOutput()
	require.NoError(t, err, string(printed))
	assert.Contains(t, string(printed), "parameters.extra.model_kwargs.token")
	assert.NotContains(t, string(printed), "sesame")

	converted, err := fs.Glob(os.DirFS(output), "text/ortserve-*/*.cached")
	require.NoError(t, err)
	require.NotEmpty(t, converted)
	for _, name := range converted {
		modes[name] = modes["text/model.safetensors"]
	}
	for name, mode := range modes {
		info, err := os.Stat(filepath.Join(output, name))
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&^mode, name)
		if !info.IsDir() {
			assert.NotContains(t, string(readFile(t, filepath.Join(output, name))), "sesame", name)
		}
	}
	assert.Contains(t, string(readFile(t, filepath.Join(output, "settings.json"))), "kept")
	server := servertest.Start(t, output, "--trust-python")
	reply := postTo(t, server, "/v2/models/text/generate", `{"text_input": "a", "parameters": {"details": true}}`)
	assert.Equal(t, 2, strings.Count(reply.Body, `"logprob":`), "the other settings apply")

	addModel(t, dir, "", "graph/config.pbtxt", `parameters { key: "token" value { string_value: "sesame" } }`)
	printed, err = exec.Command(servertest.Binary(t), "pull", filepath.Join(dir, "graph"), "--output", t.TempDir()).CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(printed), "config.pbtxt: parameters.token is a secret")
}

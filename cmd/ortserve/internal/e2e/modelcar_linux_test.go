package e2e

import (
	"archive/zip"
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

// modelcar has a copy of image that only a process with mounts of its own can
// see. It returns the path through that process's root, which KServe's sidecar
// links to, and the same path under our root, which is an empty folder.
func modelcar(t *testing.T, image string) (throughRoot, ours string) {
	servertest.Need(t, "mount")
	ours = t.TempDir()
	sidecar := exec.Command("sh", "-ec", `mount -t tmpfs none "$1"; cp -R "$0"/. "$1"; echo ready; exec cat`, image, ours)
	sidecar.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	sidecar.Stderr = t.Output()
	input, err := sidecar.StdinPipe()
	require.NoError(t, err)
	output, err := sidecar.StdoutPipe()
	require.NoError(t, err)
	if err := sidecar.Start(); err != nil {
		t.Skip("this machine allows no user namespace:", err)
	}
	t.Cleanup(func() {
		input.Close()
		_ = sidecar.Wait()
	})
	if !bufio.NewScanner(output).Scan() {
		t.Skip("this machine allows no mount in a user namespace")
	}
	return fmt.Sprintf("/proc/%d/root%s", sidecar.Process.Pid, ours), ours
}

const endpointWithSiblings = `
import os
from pathlib import Path

import packaged
import sibling

class EndpointHandler:
    def __init__(self, path):
        folders = [Path(path), Path(__file__).resolve().parent, Path(os.getcwd())]
        self.read = [(folder / "weights.bin").read_text() for folder in folders]

    def __call__(self, data):
        return [packaged.WORD, sibling.WORD, *self.read]
`

const wheelName = "packaged-1.0-py3-none-any.whl"

func wheelOf(t *testing.T, code string) string {
	var wheel strings.Builder
	archive := zip.NewWriter(&wheel)
	require.NoError(t, archive.AddFS(os.DirFS(addModel(t, t.TempDir(), "", "packaged.py", code,
		"packaged-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: packaged\nVersion: 1.0\n",
		"packaged-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"packaged-1.0.dist-info/RECORD", ""))))
	require.NoError(t, archive.Close())
	return wheel.String()
}

func TestEveryKindOfModelServesFromAModelcar(t *testing.T) {
	servertest.Need(t, "python3")
	image := addModel(t, t.TempDir(), "testdata/pulled")
	addModel(t, image+"/llama", tinyModels+"llama")
	addModel(t, image+"/export", tinyModels+"../exports/llama-external")
	addModel(t, image+"/external", moduleRoot+"runtimes/onnx/testdata/external")
	addModel(t, image+"/endpoint", "", "handler.py", endpointWithSiblings, "sibling.py", `WORD = "imported"`, "weights.bin", "read",
		"requirements.txt", "--no-index\n./"+wheelName, wheelName, wheelOf(t, `WORD = "installed"`))
	require.NoError(t, os.Rename(image+"/llama/model.safetensors", image+"/.blob"))
	require.NoError(t, os.Symlink("../.blob", image+"/llama/model.safetensors"))
	throughRoot, _ := modelcar(t, image)

	link := filepath.Join(t.TempDir(), "models")
	command := servertest.Command(t, "--trust-python", "--model_dir", link)
	command.Env = slices.Concat(os.Environ(), newEmptyCaches(t).env, []string{"MODEL_INIT_MODE=async", "TMPDIR=" + t.TempDir()})
	server := servertest.Launch(t, command)
	server.WaitFor(t, "the wait for the link", func() bool { return strings.Contains(server.Log(), "does not exist yet") })
	require.NoError(t, os.Symlink(throughRoot, link))
	server.WaitReady(t)

	index, err := server.REST.RepositoryIndex(t.Context(), true)
	require.NoError(t, err)
	assert.Len(t, index, 7)
	want := tinyContinuations(t, "llama")[0]
	assert.Equal(t, map[string]string{"generated_text": want.Text}, apiValue[map[string]string](t,
		callAPI(t, server.URL+"/models/llama/generate", map[string]any{"inputs": want.Prompt, "parameters": map[string]any{"max_new_tokens": 24}})))
	assert.Equal(t, map[string]string{"story": want.Text}, apiValue[map[string]string](t,
		callAPI(t, server.URL+"/models/writer", map[string]any{"inputs": strings.TrimPrefix(want.Prompt, "The old ")})))
	callAPI(t, server.URL+"/models/embedder", `{"inputs": "secret"}`).Refused(t, http.StatusForbidden, "not that text")
	assert.Equal(t, []string{"installed", "imported", "read", "read", "read"}, apiValue[[]string](t, callAPI(t, server.URL+"/models/endpoint", `{"inputs": ""}`)))
}

func TestAModelcarsLinksMustStayInsideIt(t *testing.T) {
	outside := addModel(t, t.TempDir(), exampleModels+"iris")
	throughRoot, ours := modelcar(t, exampleModels+"iris")
	// Our own file has the very path that the modelcar's has in its container.
	addModel(t, ours, exampleModels+"iris")
	for name, target := range map[string]string{
		"absolute": ours + "/model.onnx",
		"climbing": "../../" + filepath.Base(outside) + "/model.onnx",
	} {
		require.NoError(t, os.Mkdir(filepath.Join(throughRoot, name), 0o755))
		require.NoError(t, os.Symlink(target, filepath.Join(throughRoot, name, "model.onnx")))
		printed, err := servertest.Command(t, filepath.Join(throughRoot, name)).CombinedOutput()
		require.Error(t, err, name)
		assert.Contains(t, string(printed), "does not lead to a file inside the model repository", name)
	}
	t.Run("nor may a folder of ours lead into one", func(t *testing.T) {
		require.NoError(t, os.Rename(ours+"/model.onnx", ours+"/.kept"))
		require.NoError(t, os.Rename(throughRoot+"/model.onnx", throughRoot+"/.kept"))
		require.NoError(t, os.Symlink(throughRoot+"/.kept", ours+"/model.onnx"))
		printed, err := servertest.Command(t, ours).CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(printed), "does not lead to a file inside the model repository")
	})
}

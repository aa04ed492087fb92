//go:build integration

package hub

import (
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const model = "sentence-transformers/all-MiniLM-L6-v2"

var wanted = []string{"config.json", "1_Pooling/config.json", "model.safetensors"}

// python runs a script with the real huggingface_hub, and returns its words.
func python(t *testing.T, script string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "../../.ci/python", append([]string{"huggingface-hub", "-c", script, model}, wanted...)...)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	require.NoError(t, err)
	return strings.Fields(string(output))
}

const downloadScript = `
import sys, huggingface_hub as hub
for name in sys.argv[2:]:
    print(hub.hf_hub_download(sys.argv[1], name))
cache = hub.scan_cache_dir()
assert not cache.warnings, cache.warnings
assert [list(repo.refs) for repo in cache.repos] == [["main"]], cache.repos
`

// load returns the wanted files' paths and identities.
func load(t *testing.T) (paths, identities []string) {
	t.Helper()
	client := New(Options{})
	defer client.remote.http.CloseIdleConnections()
	files, err := client.Open(t.Context(), model)
	require.NoError(t, err)
	for _, name := range wanted {
		info, err := files.Stat(t.Context(), name)
		require.NoError(t, err)
		path, err := files.Fetch(t.Context(), name)
		require.NoError(t, err)
		paths, identities = append(paths, path), append(identities, info.Identity)
	}
	_, err = files.Fetch(t.Context(), "absent.json")
	assert.ErrorIs(t, err, fs.ErrNotExist)
	return paths, identities
}

func TestSharesTheCacheWithHuggingFaceHub(t *testing.T) {
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_HUB_OFFLINE", "0")
	ours, online := load(t)
	t.Setenv("HF_HUB_OFFLINE", "1")
	assert.Equal(t, ours, python(t, downloadScript), "it finds what we downloaded")

	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_HUB_OFFLINE", "0")
	theirs := python(t, downloadScript)
	t.Setenv("HF_HUB_OFFLINE", "1")
	found, offline := load(t)
	assert.Equal(t, theirs, found, "we find what it downloaded")
	assert.Equal(t, online, offline)
}

//go:build integration

package huggingface

import (
	"cmp"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var realModels = []string{
	"HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2", "google/flan-t5-small", "google-t5/t5-small",
	"sentence-transformers/all-MiniLM-L6-v2",
}

func forEachReal(t *testing.T, test func(*testing.T, subject)) {
	for _, repository := range realModels {
		t.Run(path.Base(repository), func(t *testing.T) { test(t, newSubject(t, snapshot(t, repository))) })
	}
}

// snapshot is a model's folder in the Hugging Face cache. This package may not
// import the Hub's client, so the command fetches what is missing.
func snapshot(t *testing.T, repository string) folder {
	home, err := os.UserHomeDir()
	require.NoError(t, err)
	hub := filepath.Join(cmp.Or(os.Getenv("HF_HOME"), filepath.Join(home, ".cache", "huggingface")), "hub")
	cache := filepath.Join(cmp.Or(os.Getenv("HF_HUB_CACHE"), hub), "models--"+strings.ReplaceAll(repository, "/", "--"))
	find := func() folder {
		commit, _ := os.ReadFile(filepath.Join(cache, "refs", "main"))
		return folder(filepath.Join(cache, "snapshots", string(commit)))
	}
	if _, err := os.Stat(find().path("model.safetensors")); err != nil {
		output, err := exec.CommandContext(t.Context(), "go", "run", "../../cmd/ortserve", "pull", "--device=cpu", "--cache-dir="+t.TempDir(), repository).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	return find()
}

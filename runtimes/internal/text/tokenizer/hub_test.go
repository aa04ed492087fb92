//go:build integration

package tokenizer

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHubModelsMatchTransformers(t *testing.T) {
	expected, err := filepath.Glob("testdata/expected/*--*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, expected)
	for _, path := range expected {
		name := strings.TrimSuffix(filepath.Base(path), ".txt")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repository, older := strings.CutSuffix(name, "+older")
			tok, err := Load(func(file string) ([]byte, error) {
				if older && file == tokenizerFile {
					return nil, fs.ErrNotExist
				}
				return hubFile(repository, file)
			})
			require.NoError(t, err)
			compareWithReference(t, tok, name, true)
		})
	}
}

func TestSmallModelsMatchOnEveryCodePoint(t *testing.T) {
	for _, name := range []string{"qwen", "regex", "affixes", "no-unknown"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			compareWithReference(t, loadSmall(t, name), name, true)
		})
	}
}

func BenchmarkHubModels(b *testing.B) {
	for _, repository := range []string{"HuggingFaceTB--SmolLM2-135M-Instruct", "google-bert--bert-base-uncased", "FacebookAI--xlm-roberta-base"} {
		b.Run(repository, func(b *testing.B) {
			benchmark(b, func(file string) ([]byte, error) { return hubFile(repository, file) })
		})
	}
}

// hubFile reads from the Hugging Face cache, or else downloads. repository is owner--name.
func hubFile(repository, file string) ([]byte, error) {
	home, _ := os.UserHomeDir()
	hub := filepath.Join(cmp.Or(os.Getenv("HF_HOME"), filepath.Join(home, ".cache", "huggingface")), "hub")
	cache := filepath.Join(cmp.Or(os.Getenv("HF_HUB_CACHE"), hub), "models--"+repository)
	if commit, err := os.ReadFile(filepath.Join(cache, "refs", "main")); err == nil {
		if data, err := os.ReadFile(filepath.Join(cache, "snapshots", string(commit), file)); err == nil {
			return data, nil
		}
	}
	endpoint := cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co")
	response, err := http.Get(endpoint + "/" + strings.Replace(repository, "--", "/", 1) + "/resolve/main/" + file)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return io.ReadAll(response.Body)
	case http.StatusNotFound:
		return nil, fs.ErrNotExist
	}
	return nil, fmt.Errorf("%s: %s", response.Request.URL, response.Status)
}

//go:build long

package e2e

import (
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestLMEvalScoresAsItsOwnBackendDoes(t *testing.T) {
	python := pinnedPython(t, "harnesses")
	models := []string{"distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"}
	server := servertest.Start(t, slices.Concat([]string{"--device=cpu"}, models)...)
	compare := exec.CommandContext(t.Context(), python, slices.Concat([]string{"testdata/lm_eval/compare.py", server.URL}, models)...)
	compare.Env = append(os.Environ(), "no_proxy=127.0.0.1", "HF_HUB_DISABLE_TELEMETRY=1", "HF_UPDATE_DOWNLOAD_COUNTS=0",
		"HF_DATASETS_CACHE="+t.TempDir(), "TQDM_DISABLE=1")
	compare.Stdout, compare.Stderr = t.Output(), t.Output()
	require.NoError(t, compare.Run())
}

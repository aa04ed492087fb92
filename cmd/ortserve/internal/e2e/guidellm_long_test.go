//go:build long

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestGuideLLMCompletesABenchmark(t *testing.T) {
	const model = "HuggingFaceTB/SmolLM2-135M-Instruct"
	guidellm := filepath.Join(filepath.Dir(pinnedPython(t, "harnesses")), "guidellm")
	server := servertest.Start(t, "--device=cpu", model)
	run := exec.CommandContext(t.Context(), guidellm, "run", "--disable-console-interactive",
		"--backend", "kind=openai_http,target="+server.URL,
		"--tokenizer", "kind=huggingface_auto,model="+model,
		"--data", "kind=synthetic_text,prompt_tokens=32,output_tokens=16",
		"--profile", "kind=concurrent,streams=4", "--constraint", "kind=max_requests,count=12")
	run.Dir = t.TempDir()
	run.Env = append(os.Environ(), "no_proxy=127.0.0.1", "HF_HUB_DISABLE_TELEMETRY=1", "HF_DATASETS_CACHE="+t.TempDir())
	printed, err := run.CombinedOutput()
	require.NoError(t, err, string(printed))

	type spread struct{ Successful struct{ Min, Max float64 } }
	var report struct {
		Benchmarks []struct {
			Metrics struct {
				Requests   struct{ Successful, Errored, Incomplete int } `json:"request_totals"`
				Tokens     spread                                        `json:"output_token_count"`
				FirstToken spread                                        `json:"time_to_first_token_ms"`
			}
		}
	}
	readJSON(t, filepath.Join(run.Dir, "benchmarks.json"), &report)
	require.Len(t, report.Benchmarks, 1)
	got := report.Benchmarks[0].Metrics
	assert.Equal(t, []int{12, 0, 0}, []int{got.Requests.Successful, got.Requests.Errored, got.Requests.Incomplete}, string(printed))
	assert.Equal(t, []float64{16, 16}, []float64{got.Tokens.Successful.Min, got.Tokens.Successful.Max})
	assert.Positive(t, got.FirstToken.Successful.Min, "it must have found each stream's first token")
}

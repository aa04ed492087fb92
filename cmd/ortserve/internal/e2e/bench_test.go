package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/client/load"
	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestBenchCountsWhatEachAPIProduces(t *testing.T) {
	server := servertest.Start(t, tinyModels+"llama", exampleModels+"iris")
	want := tinyContinuations(t, "llama")
	prompts := filepath.Join(t.TempDir(), "prompts.txt")
	require.NoError(t, os.WriteFile(prompts, []byte("\ufeff"+want[0].Prompt+"\r\n\r\n"+`{"text": "`+want[1].Prompt+`"}`), 0o644))
	bench := func(t *testing.T, args ...string) (report load.Report, err error) {
		command := exec.Command(servertest.Binary(t), append([]string{"bench", "--url", server.URL, "--json", "--clients=2"}, args...)...)
		var complaint strings.Builder
		command.Stderr = &complaint
		printed, err := command.Output()
		require.NoError(t, json.Unmarshal(printed, &report), complaint.String())
		return report, err
	}

	for name, args := range map[string][]string{
		"v2":       {"-p", "return_full_text=false"},
		"gRPC":     {"-p", "return_full_text=false", "--grpc", server.GRPCAddress},
		"mlserver": {"-p", "return_full_text=false", "--api=mlserver"},
		"tgi":      {"--api=tgi"},
		"openai":   {"--api=openai"},
	} {
		t.Run(name, func(t *testing.T) {
			report, err := bench(t, append(args, "llama", "--prompts", prompts, "--output-tokens=24", "--requests=4")...)
			require.NoError(t, err)
			assert.Equal(t, []string{want[0].Text, want[1].Text, want[0].Text, want[1].Text}, report.Texts)
			if name != "mlserver" {
				assert.Equal(t, 4*24, report.Tokens)
				assert.Positive(t, report.FirstToken.P50)
			}
		})
	}
	t.Run("tensors", func(t *testing.T) {
		report, err := bench(t, "iris", "--api=tensors")
		require.NoError(t, err)
		assert.Equal(t, 8, report.Requests)
	})
	t.Run("errors", func(t *testing.T) {
		report, err := bench(t, "llama", "--warm-up=0", "-p", "top_p=7")
		require.Error(t, err)
		assert.Equal(t, 8, report.Errors)
		assert.Contains(t, report.FirstError, "top_p")
	})
}

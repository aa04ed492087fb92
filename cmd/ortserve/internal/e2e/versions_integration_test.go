//go:build integration

package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestStockClientsPinAndUnloadVersions(t *testing.T) {
	server, first := servertest.Start(t, twoVersionsOfTiny(t)), tinyContinuations(t, "gpt2")[0]
	for _, client := range []string{"openai", "huggingface-hub", "text-generation", "tritonclient"} {
		t.Run(client, func(t *testing.T) {
			test := "testdata/clients/test_versions.py::test_" + strings.ReplaceAll(client, "-", "_")
			pytest := exec.CommandContext(t.Context(), pinnedPython(t, client), "-B", "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", test)
			pytest.Env = append(os.Environ(), "SERVER_URL="+server.URL, "GRPC_ADDRESS="+server.GRPCAddress, "no_proxy=127.0.0.1",
				"PROMPT="+first.Prompt, "FIRST_VERSIONS_TEXT="+first.Text, "HF_HUB_DISABLE_TELEMETRY=1", "HF_HUB_DISABLE_IMPLICIT_TOKEN=1")
			pytest.Stdout, pytest.Stderr = t.Output(), t.Output()
			require.NoError(t, pytest.Run())
		})
	}
}

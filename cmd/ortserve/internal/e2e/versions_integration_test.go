//go:build integration

package e2e

import (
	"strings"
	"testing"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestStockClientsPinAndUnloadVersions(t *testing.T) {
	server, first := servertest.Start(t, twoVersionsOfTiny(t)), tinyContinuations(t, "gpt2")[0]
	for _, client := range []string{"openai", "huggingface-hub", "text-generation", "tritonclient"} {
		t.Run(client, func(t *testing.T) {
			test := "testdata/clients/test_versions.py::test_" + strings.ReplaceAll(client, "-", "_")
			runPytest(t, client, test, "SERVER_URL="+server.URL, "GRPC_ADDRESS="+server.GRPCAddress, "PROMPT="+first.Prompt, "FIRST_VERSIONS_TEXT="+first.Text)
		})
	}
}

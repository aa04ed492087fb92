//go:build integration

package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	"github.com/ortserve/ortserve/conformance"
)

func TestOrtservePassesEveryRule(t *testing.T) {
	// With --strict, the exit status says that no rule failed.
	check := func(t *testing.T, server *servertest.Server, flags ...string) []conformance.Result {
		t.Helper()
		args := []string{"conformance", "--format", "json", "--strict", "--http", server.URL, "--grpc", server.GRPCAddress}
		command := exec.CommandContext(t.Context(), servertest.Binary(t), append(args, flags...)...)
		command.Stderr = t.Output()
		output, err := command.Output()
		assert.NoError(t, err)
		var report conformance.Report
		require.NoError(t, json.Unmarshal(output, &report))
		require.NotEmpty(t, report.Results)
		return report.Results
	}
	noneSkipped := func(t *testing.T, results []conformance.Result) {
		t.Helper()
		for _, result := range results {
			if result.Status != conformance.Pass || result.Detail != "" {
				t.Errorf("%s: %s: %s\n%s", result.ID, result.Status, result.Detail, result.Exchanges)
			}
		}
	}
	server := servertest.Start(t, exampleModels, "tiny="+tinyModels+"llama")
	t.Run("none skipped", func(t *testing.T) { noneSkipped(t, check(t, server, "--stress", "--reload", "echo-fp64")) })
	t.Run("MLServer's stream form", func(t *testing.T) {
		bare := servertest.Start(t, exampleModels, "tiny="+tinyModels+"llama", "--grpc-stream-format=mlserver")
		noneSkipped(t, check(t, bare, "--rule", "stream"))
	})
	for _, model := range []string{"tiny", "tickets", "iris"} {
		t.Run("on "+model, func(t *testing.T) { check(t, server, "--model", model) })
	}
}

// Each client has an environment of its own, since their stubs claim the same protobuf names.
func TestV2Clients(t *testing.T) {
	pytest := []string{"-m", "pytest", "-q", "-p", "no:cacheprovider"}
	for _, client := range []struct {
		name                    string
		pythonArgs, serverFlags []string
	}{
		{"tritonclient", pytest, nil},
		{"kserve", pytest, nil},
		// MLServer's environment has no pytest, so its file runs itself.
		{"mlserver", nil, []string{"--grpc-stream-format=mlserver"}},
	} {
		t.Run(client.name, func(t *testing.T) {
			python := pinnedPython(t, client.name)
			scored := addModel(t, t.TempDir(), exampleModels+"echo-fp32", "handler.star",
				"def postprocess(outputs, request):\n    outputs[0]['parameters'] = {'score': 0.4}\n    return outputs\n")
			server := servertest.Start(t, append(client.serverFlags, "--device=cpu", "scored="+scored, exampleModels, tinyModels+"gpt2", tinyModels+"llama")...)
			args := slices.Concat(client.pythonArgs, []string{"conformance/clients/test_" + client.name + ".py"})
			run := exec.CommandContext(t.Context(), python, args...)
			run.Env = append(os.Environ(), "SERVER_HTTP="+strings.TrimPrefix(server.URL, "http://"), "SERVER_GRPC="+server.GRPCAddress, "no_proxy=127.0.0.1")
			run.Dir, run.Stdout, run.Stderr = moduleRoot, t.Output(), t.Output()
			require.NoError(t, run.Run())
		})
	}
}

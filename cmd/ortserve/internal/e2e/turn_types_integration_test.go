//go:build integration

package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestTurnsFitTheTypesOfTheVendorsClients(t *testing.T) {
	server := servertest.Start(t, "--hook-timeout=1h", "m="+scriptedModel, "failing="+addModel(t, t.TempDir(), scriptedModel, "handler.star", failsMidway))
	pytest := exec.CommandContext(t.Context(), pinnedPython(t, "agents"),
		"-B", "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "testdata/clients/test_turn_types.py")
	pytest.Env = append(os.Environ(), "SERVER_URL="+server.URL, "no_proxy=127.0.0.1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1")
	pytest.Stdout, pytest.Stderr = t.Output(), t.Output()
	require.NoError(t, pytest.Run())
}

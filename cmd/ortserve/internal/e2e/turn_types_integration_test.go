//go:build integration

package e2e

import (
	"testing"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestTurnsFitTheTypesOfTheVendorsClients(t *testing.T) {
	server := servertest.Start(t, "--hook-timeout=1h", "m="+scriptedModel, "failing="+addModel(t, t.TempDir(), scriptedModel, "handler.star", failsMidway))
	runPytest(t, "agents", "testdata/clients/test_turn_types.py", "SERVER_URL="+server.URL, "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1")
}

//go:build integration

package e2e

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestKServesClientGetsItsOwnServersAnswers(t *testing.T) {
	compare := exec.CommandContext(t.Context(), pinnedPython(t, "kserve"), moduleRoot+"conformance/kserve_runtime/run.py", "--binary", servertest.Binary(t))
	compare.Stdout, compare.Stderr = t.Output(), t.Output()
	require.NoError(t, compare.Run())
}

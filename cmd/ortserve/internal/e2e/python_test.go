//go:build integration || long

package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// pinnedPython is the interpreter of an environment in .ci/requirements, built if need be.
func pinnedPython(t testing.TB, environment string) string {
	t.Helper()
	install := exec.CommandContext(t.Context(), moduleRoot+".ci/python", environment)
	install.Stderr = t.Output()
	path, err := install.Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(path))
}

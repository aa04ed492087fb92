//go:build integration || long

package e2e

import (
	"os"
	"os/exec"
	"slices"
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

// runPytest runs a file or a folder of tests in a pinned environment, with more variables.
func runPytest(t *testing.T, environment, tests string, variables ...string) {
	t.Helper()
	pytest := exec.CommandContext(t.Context(), pinnedPython(t, environment), "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", tests)
	pytest.Env = slices.Concat(os.Environ(), variables, []string{"no_proxy=127.0.0.1", "HF_HUB_DISABLE_TELEMETRY=1", "HF_HUB_DISABLE_IMPLICIT_TOKEN=1"})
	pytest.Stdout, pytest.Stderr = t.Output(), t.Output()
	require.NoError(t, pytest.Run())
}

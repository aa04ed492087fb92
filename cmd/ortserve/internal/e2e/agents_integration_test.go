//go:build integration

package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestFrameworksNeedOnlyABaseURL(t *testing.T) {
	const key = "a-key-for-tests"
	server := servertest.Start(t, "--api-key="+key, "--auto-truncate", scriptedModel,
		"embedder=sentence-transformers/all-MiniLM-L6-v2", "ranker=cross-encoder/ms-marco-MiniLM-L6-v2")
	pytest := exec.CommandContext(t.Context(), pinnedPython(t, "agents"), "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "testdata/agents")
	// A developer's own keys and base URLs would send the frameworks elsewhere.
	pytest.Env = []string{"SERVER_URL=" + server.URL, "SERVER_KEY=" + key, "HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}
	pytest.Stdout, pytest.Stderr = t.Output(), t.Output()
	require.NoError(t, pytest.Run())
}

//go:build integration

package e2e

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

// airGapped runs in new network and mount namespaces, where the caches are
// read-only and nothing but loopback exists.
const airGapped = `
set -e
ip link set lo up
mount --bind -o ro "$XDG_CACHE_HOME" "$XDG_CACHE_HOME"
"$0" serve "$1" >&2 &
trap 'kill $!' EXIT
for _ in $(seq 600); do
	"$0" infer distilgpt2 "$2" -p max_new_tokens=64 2>/dev/null && exit
	kill -0 $!
	sleep 0.1
done
exit 1`

func TestAfterPullTheServerNeedsNoNetworkAndNoWrites(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this machine is not Linux, which alone has namespaces")
	}
	servertest.Need(t, "unshare", "ip")
	if exec.Command("unshare", "--map-root-user", "--net", "--mount", "ip", "link").Run() != nil {
		t.Skip("this machine gives no right to make namespaces")
	}
	const model = "distilbert/distilgpt2"
	binary, want := servertest.Binary(t), readGenerations(t, "generations", model)[0]
	emptyCaches := append(os.Environ(), "XDG_CACHE_HOME="+t.TempDir(), "HF_HOME=", "HF_HUB_CACHE=")

	pull := exec.Command(binary, "pull", model)
	pull.Env = emptyCaches
	printed, err := pull.CombinedOutput()
	require.NoError(t, err, string(printed))

	for _, offline := range []string{"HF_HUB_OFFLINE=1", "HF_HUB_OFFLINE=0"} {
		var log strings.Builder
		serve := exec.Command("unshare", "--map-root-user", "--net", "--mount", "bash", "-c", airGapped, binary, model, want.Prompt)
		serve.Env, serve.Stderr = slices.Concat(emptyCaches, []string{offline}), &log
		printed, err = serve.Output()
		require.NoError(t, err, log.String())
		assert.Equal(t, want.Prompt+want.Text+"\n", string(printed))
		assert.NotContains(t, log.String(), "retrying a Hub request")
	}
}

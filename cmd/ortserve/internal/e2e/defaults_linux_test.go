package e2e

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestOtherUsersCannotReadAKeyInTheCommandLine(t *testing.T) {
	for _, flag := range [][]string{{"--api-key", "s3cret"}, {"--api_key=s3cret"}} {
		server := servertest.Start(t, append(flag, exampleModels+"iris")...)
		shown, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", server.Process.Pid))
		require.NoError(t, err)
		assert.Contains(t, string(shown), "iris")
		assert.NotContains(t, string(shown), "s3cret")
		for key, status := range map[string]int{"s3cret": http.StatusOK, "******": http.StatusUnauthorized} {
			assert.Equal(t, status, servertest.Send(t, http.MethodGet, server.URL+"/v2/models/iris", "", "Authorization", "Bearer "+key).Status)
		}
	}
}

func TestTheKernelEndsAWorkerBeforeTheServer(t *testing.T) {
	servertest.Need(t, "python3")
	dir := addModel(t, t.TempDir(), "", "handler.py", crashingEndpoint("pass", "int(open('/proc/self/oom_score_adj').read())"))
	server := servertest.Start(t, "m="+dir, "--trust-python")
	assert.JSONEq(t, "1000", postTo(t, server, "/", `{"inputs": "a"}`).Body)
}

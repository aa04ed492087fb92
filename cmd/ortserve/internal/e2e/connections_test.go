package e2e

import (
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func assertProbesPass(t *testing.T, server *servertest.Server) {
	// A probe makes a new connection each time.
	kubelet := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	reply, err := kubelet.Get(server.URL + "/v2/health/ready")
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())
	assert.Equal(t, http.StatusOK, reply.StatusCode)
	ready, err := server.GRPC.ServerReady(t.Context())
	require.NoError(t, err)
	assert.True(t, ready)
}

func TestIdleConnectionsShutNobodyOut(t *testing.T) {
	serve := servertest.Command(t, "--header-timeout=1h", "--body-timeout=1h", "tiny="+tinyModels+"llama")
	server := servertest.Launch(t, exec.Command("sh", append([]string{"-c", `ulimit -n 256 && exec "$@"`, "sh"}, serve.Args...)...))
	server.WaitReady(t)
	finish := holdStreamOpen(t, server)
	for _, address := range []string{server.URL, server.GRPCAddress, server.MetricsURL} {
		for range 300 {
			idle, err := net.Dial("tcp", strings.TrimPrefix(address, "http://"))
			require.NoError(t, err)
			defer idle.Close()
		}
	}
	assertProbesPass(t, server)
	assert.Contains(t, finish(), "finish_reason", "a call in progress keeps its connection")
	assert.NotContains(t, server.Log(), "too many open files")
}

func TestBusyConnectionsLeaveRoomForProbes(t *testing.T) {
	server := servertest.Start(t, "--max-connections=16", "--body-timeout=1h", "tiny="+tinyModels+"llama")
	var finish func() string
	for range 14 {
		finish = holdStreamOpen(t, server)
	}
	request := textRequest("tiny", v2.Parameters{"max_new_tokens": 1}, "T")
	for _, client := range []v2.Service{server.REST, server.GRPC} {
		_, err := client.Infer(t.Context(), request)
		assert.ErrorContains(t, err, "--max-connections")
		assert.Equal(t, v2.Overloaded, v2.KindOf(err))
	}
	assertProbesPass(t, server)

	finish()
	_, err := server.GRPC.Infer(t.Context(), request)
	assert.NoError(t, err)
}

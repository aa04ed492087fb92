package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestKServesFlagsAndKubernetesVariables(t *testing.T) {
	// An InferenceService's arguments follow its runtime's.
	command := servertest.Command(t, "--model_name=first", "--model_dir=/mnt/models", "--http_port=1", "--grpc_port=2",
		"--model_name=flowers", "--model_dir", exampleModels+"iris", "--http_port=0", "--grpc_port=0")
	command.Env = append(os.Environ(), "ORTSERVE_PORT=tcp://127.0.0.1:80", "ORTSERVE_SERVICE_HOST=127.0.0.1", "ORTSERVE_THREADS=udp://127.0.0.1:53",
		"MLSERVER_GRPC_PORT=tcp://127.0.0.1:9500", "MLSERVER_METRICS_PORT=tcp://[::1]:8082")
	server := servertest.Launch(t, command)
	server.WaitReady(t)
	assert.NotEqual(t, "http://127.0.0.1:1", server.URL)
	index, err := server.GRPC.RepositoryIndex(t.Context(), false)
	require.NoError(t, err)
	assert.Equal(t, []v2.IndexEntry{{Name: "flowers", State: v2.StateReady}}, index)
}

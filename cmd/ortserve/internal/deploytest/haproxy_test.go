//go:build integration && linux

package deploytest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
	"github.com/ortserve/ortserve/v2/rpc"
)

// freePorts are below the range that outgoing connections use, so that each
// stays free while its server compiles or restarts.
func freePorts(count int) (ports []string) {
	for len(ports) < count {
		port := fmt.Sprint(20000 + rand.IntN(10000))
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			defer listener.Close()
			ports = append(ports, port)
		}
	}
	return ports
}

func startReplica(t *testing.T, ports []string, replica int) *servertest.Server {
	return servertest.Start(t, "--http-port="+ports[2*replica], "--grpc-port="+ports[2*replica+1], "--drain-delay=2s", "--threads=1", "tiny="+textModel)
}

// startProxy takes the REST and gRPC ports of two replicas, and then its own.
func startProxy(t *testing.T, ports []string) (overREST *rest.Client, overGRPC *rpc.Client) {
	command := exec.Command(checkout+".ci/haproxy", "-db", "-f", checkout+"deploy/haproxy/haproxy.cfg")
	command.Env = os.Environ()
	for i, name := range []string{"FIRST_REST", "FIRST_GRPC", "SECOND_REST", "SECOND_GRPC", "REST_ADDRESS", "GRPC_ADDRESS"} {
		command.Env = append(command.Env, name+"=127.0.0.1:"+ports[i])
	}
	proxy := servertest.Spawn(t, command)
	overREST = rest.NewClient("127.0.0.1:" + ports[4])
	proxy.WaitFor(t, "the proxy", func() bool {
		ready, _ := overREST.ServerReady(t.Context())
		return ready
	})
	connection, err := grpc.NewClient("127.0.0.1:"+ports[5], grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDisableRetry())
	require.NoError(t, err)
	t.Cleanup(func() { connection.Close() })
	return overREST, rpc.NewClient(connection)
}

func TestHAProxyPassesOverAReplicaThatDiedUnannounced(t *testing.T) {
	ports := freePorts(6)
	doomed := startReplica(t, ports, 0)
	startReplica(t, ports, 1)
	overREST, overGRPC := startProxy(t, ports)
	require.NoError(t, doomed.Process.Kill())
	require.Error(t, doomed.Wait())

	request, _ := knownGeneration(t, "tiny")
	var calls sync.WaitGroup
	for _, client := range slices.Repeat([]v2.Service{overREST, overGRPC}, 4) {
		calls.Go(func() {
			_, err := client.Infer(t.Context(), request)
			assert.NoError(t, err)
		})
	}
	calls.Wait()
}

//go:build integration && linux

package deploytest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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

// streamText returns the count of tokens that only a stream's last part has.
func streamText(ctx context.Context, client v2.Streamer, request *v2.InferRequest) (text string, tokens []int64, err error) {
	err = client.InferStream(ctx, request, func(part *v2.InferResponse) error {
		pieces, err := part.Outputs[0].Strings()
		if text += strings.Join(pieces, ""); err == nil {
			tokens, err = v2.Values[int64](part.Outputs[1])
		}
		return err
	})
	return text, tokens, err
}

func startReplica(t *testing.T, ports []string, replica int) *servertest.Server {
	return servertest.Start(t, "--http-port="+ports[2*replica], "--grpc-port="+ports[2*replica+1], "--drain-delay=2s", "--threads=1", "tiny="+textModel)
}

// startProxy takes the REST and gRPC ports of two replicas, and then its own.
func startProxy(t *testing.T, ports []string) (overREST *rest.Client, overGRPC *rpc.Client) {
	haproxy, err := exec.LookPath("haproxy")
	require.NoError(t, err, "install Debian's package haproxy")
	command := exec.Command(haproxy, "-db", "-f", checkout+"deploy/haproxy/haproxy.cfg")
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

func TestARollingRestartBehindHAProxyFailsNoCall(t *testing.T) {
	ports := freePorts(6)
	replicas := []*servertest.Server{startReplica(t, ports, 0), startReplica(t, ports, 1)}
	overREST, overGRPC := startProxy(t, ports)

	const tokens = 200
	request, beginning := knownGeneration(t, "tiny")
	request.Parameters["max_new_tokens"], request.Parameters["min_new_tokens"] = tokens, tokens
	request.Outputs = append(request.Outputs, v2.RequestedOutput{Name: "generated_tokens"})
	// The stored text may end inside a character.
	beginning = strings.TrimRight(beginning, "\uFFFD")
	var calls atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	for _, client := range slices.Repeat([]v2.Streamer{overREST, overGRPC}, 4) {
		load.Go(func() {
			for !stop.Load() && !t.Failed() {
				text, counted, err := streamText(t.Context(), client, request)
				if assert.NoError(t, err) {
					assert.True(t, strings.HasPrefix(text, beginning), text)
					assert.Equal(t, []int64{tokens}, counted)
				}
				calls.Add(1)
			}
		})
	}
	defer func() {
		stop.Store(true)
		load.Wait()
		t.Log(calls.Load(), "streamed calls")
	}()

	waitForTraffic := func(replica *servertest.Server) {
		replica.WaitFor(t, "streams over both transports", func() bool {
			require.False(t, t.Failed())
			metrics := replica.Metrics(t)
			return metrics[`ortserve_requests_total{code="200",protocol="rest",route="POST /v2/models/{name}/infer_stream"}`] > 2 &&
				metrics[`ortserve_requests_total{code="OK",protocol="grpc",route="inference.GRPCInferenceService/ModelStreamInfer"}`] > 2
		})
	}
	for _, i := range []int{0, 1, 0, 1} {
		waitForTraffic(replicas[i])
		require.NoError(t, replicas[i].Stop())
		assert.NotContains(t, replicas[i].Log(), "cut off")
		replicas[i] = startReplica(t, ports, i)
		waitForTraffic(replicas[i])
	}
}

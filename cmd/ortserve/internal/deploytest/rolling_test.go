//go:build integration && linux

package deploytest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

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

package e2e

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

const irisRow = `{"inputs": [{"name": "X", "shape": [1, 4], "datatype": "FP32", "data": [5, 3, 1, 0]}]}`

// loggedTimes reads the durations in the line of the request with this id.
func loggedTimes(t *testing.T, server *servertest.Server, id string) map[string]time.Duration {
	lines := logLinesWith(server, "request_id="+id+" ")
	require.Len(t, lines, 1, id)
	times := map[string]time.Duration{}
	for _, field := range regexp.MustCompile(` (queued|first_token|took)=(\S+)`).FindAllStringSubmatch(lines[0], -1) {
		took, err := time.ParseDuration(field[2])
		require.NoError(t, err)
		times[field[1]] = took
	}
	return times
}

func TestTheLogAndTheTraceGiveEachCallsTimes(t *testing.T) {
	const batchTime = 50 * time.Millisecond
	batched := addModel(t, t.TempDir(), exampleModels+"iris", "model-settings.json", `{"name": "iris", "max_batch_size": 8, "max_batch_time": 0.05}`)
	collector := newTraceCollector(t)
	command := servertest.Command(t, "--log-level=debug", "tiny="+tinyModels+"llama", tinyEncoders+"sentences-mean", batched)
	command.Env = append(os.Environ(), "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.url)
	server := servertest.Launch(t, command)
	server.WaitReady(t)
	generator, encoder, graph := strings.Repeat("a", 32), strings.Repeat("b", 32), strings.Repeat("c", 32)
	calls := map[string][2]string{
		generator: {"/v1/completions", `{"prompt": "T", "max_tokens": 5, "min_tokens": 5, "stream": true}`},
		encoder:   {"/embed", `{"inputs": ["a", "b"]}`},
		graph:     {"/v2/models/iris/infer", irisRow},
	}
	for id, call := range calls {
		reply := servertest.Send(t, http.MethodPost, server.URL+call[0], call[1], "X-Request-Id", id, "traceparent", "00-"+id+"-00f067aa0ba902b7-01")
		require.Equal(t, http.StatusOK, reply.Status, reply.Body)
	}
	require.NoError(t, server.Stop())

	traces, _ := collector.spans()
	for id := range calls {
		logged, traced := loggedTimes(t, server, id), map[string]time.Duration{}
		for _, attribute := range traces[id][0].GetAttributes() {
			traced[strings.TrimPrefix(attribute.GetKey(), "gen_ai.latency.")] = time.Duration(attribute.GetValue().GetDoubleValue() * 1e9)
		}
		assert.Positive(t, traced["time_in_queue"], id)
		assert.InDelta(t, logged["queued"], traced["time_in_queue"], float64(time.Microsecond), id)
		assert.InDelta(t, logged["first_token"], traced["time_to_first_token"], float64(time.Microsecond), id)
		assert.Less(t, max(traced["time_in_queue"], traced["time_to_first_token"]), traced["e2e"], id)
		assert.Less(t, logged["queued"], logged["took"], id)
	}
	assert.Greater(t, loggedTimes(t, server, generator)["first_token"], loggedTimes(t, server, generator)["queued"])
	assert.NotContains(t, loggedTimes(t, server, encoder), "first_token")
	assert.GreaterOrEqual(t, loggedTimes(t, server, graph)["queued"], batchTime, "a lone call waits for its batch to fill")
}

func TestACallerWhoLeavesTheQueueHasItsWaitLogged(t *testing.T) {
	batched := addModel(t, t.TempDir(), exampleModels+"iris", "model-settings.json", `{"name": "iris", "max_batch_size": 8, "max_batch_time": 3600}`)
	server := servertest.Start(t, batched)
	connection, _ := dialREST(t, server)
	request, err := http.NewRequest(http.MethodPost, server.URL+"/v2/models/iris/infer", strings.NewReader(irisRow))
	require.NoError(t, err)
	request.Header.Set("X-Request-Id", "left")
	require.NoError(t, request.Write(connection))
	waitForMetric(t, server, `ortserve_queue_depth{model_name="iris",model_version=""}`, 1)
	require.NoError(t, connection.Close())
	server.WaitForLog(t, "kind=canceled")
	assert.Positive(t, loggedTimes(t, server, "left")["queued"])
}

package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestRoutersScrapeTheHTTPPortAndLeaveNoTrace(t *testing.T) {
	server := servertest.Start(t, "--api-key=s3cret", "--log-level=debug", "--metrics-path=/elsewhere", "tiny="+tinyModels+"llama")
	var reply servertest.Reply
	for range 20 {
		servertest.Send(t, http.MethodGet, server.URL+"/metrics", "").Refused(t, http.StatusUnauthorized, "API key")
		reply = servertest.Send(t, http.MethodGet, server.URL+"/metrics", "", "Authorization", "Bearer s3cret", "Accept-Encoding", "gzip")
		require.Equal(t, http.StatusOK, reply.Status)
	}
	for _, gauge := range []string{"num_requests_waiting", "num_requests_running", "kv_cache_usage_perc"} {
		assert.Contains(t, reply.Body, "\nvllm:"+gauge+ofTiny+" 0\n")
	}
	assert.NotRegexp(t, `route="(GET /metrics|unknown)"`, reply.Body)

	require.NoError(t, server.Stop())
	assert.Len(t, logLinesWith(server, "request_id="), len(logLinesWith(server, `route="GET /v2/health/ready"`)))
	assert.Len(t, logLinesWith(server, "status=401"), 1)
}

func TestAServerAtItsLimitsIsStillScraped(t *testing.T) {
	server := servertest.Start(t, "--max-connections=16", "--body-timeout=1h", "tiny="+tinyModels+"llama")
	for range 14 {
		holdStreamOpen(t, server)
	}
	callAPI(t, server.URL+"/v2", nil).Refused(t, http.StatusTooManyRequests, "--max-connections")
	assert.Equal(t, http.StatusOK, callAPI(t, server.URL+"/metrics", nil).Status)
}

func TestAnEmptyMetricsPathClosesBothPorts(t *testing.T) {
	server := servertest.Start(t, "--metrics-path=", exampleModels+"iris")
	assert.Equal(t, http.StatusNotFound, callAPI(t, server.URL+"/metrics", nil).Status)
}

func TestAFailedStartUpShowsInTheMetrics(t *testing.T) {
	folder := addModel(t, t.TempDir(), "", "model.onnx", "no graph")
	server := servertest.Launch(t, servertest.Command(t, "m="+folder, exampleModels+"iris"))
	const failing, failures = `ortserve_model_load_failing{model_name="m"}`, `ortserve_model_load_failures_total{model_name="m"}`
	waitForMetric(t, server, failing, 1)
	waitForMetric(t, server, `ortserve_model_load_failures_total{model_name="iris"}`, 0)

	addModel(t, folder, "", "model.onnx", string(readFile(t, exampleModels+"iris/model.onnx")))
	require.NoError(t, server.REST.LoadModel(t.Context(), "m", nil))
	metrics := server.Metrics(t)
	assert.Equal(t, []float64{0, 1}, []float64{metrics[failing], metrics[failures]})
}

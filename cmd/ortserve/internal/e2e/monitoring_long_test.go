//go:build integration && long

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func prometheusProgram(t *testing.T, name string) string {
	install := exec.CommandContext(t.Context(), moduleRoot+".ci/prometheus")
	install.Stderr = t.Output()
	folder, err := install.Output()
	require.NoError(t, err)
	return filepath.Join(strings.TrimSpace(string(folder)), name)
}

func TestPrometheusFiresEachAlertOnlyWhenItShould(t *testing.T) {
	const cases = moduleRoot + "deploy/prometheus/alerts_test.yaml"
	for _, alert := range alertQueries(t) {
		assert.Contains(t, string(readFile(t, cases)), "{alertname: "+alert.title+",", "it needs a quiet case")
		assert.Contains(t, string(readFile(t, cases)), "- alertname: "+alert.title+"\n", "it needs a case that fires")
	}
	for _, args := range [][]string{{"check", "rules", alertsFile}, {"test", "rules", cases}} {
		output, err := exec.CommandContext(t.Context(), prometheusProgram(t, "promtool"), args...).CombinedOutput()
		assert.NoError(t, err, string(output))
	}
}

// startPrometheus scrapes the targets with a key, and evaluates the alerts.
func startPrometheus(t *testing.T, key string, targets ...string) *servertest.Server {
	rules, err := filepath.Abs(alertsFile)
	require.NoError(t, err)
	dir := addModel(t, t.TempDir(), "", "prometheus.yaml", fmt.Sprintf(`{
		"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": [%q],
		"scrape_configs": [{"job_name": "any", "authorization": {"credentials": %q}, "static_configs": [{"targets": %s}]}]}`,
		rules, key, strings.ReplaceAll(jsonOf(t, targets), "http://", "")))
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	prometheus := servertest.Spawn(t, exec.Command(prometheusProgram(t, "prometheus"), "--web.listen-address="+free.Addr().String(),
		"--config.file="+filepath.Join(dir, "prometheus.yaml"), "--storage.tsdb.path="+filepath.Join(dir, "data")))
	prometheus.URL = "http://" + free.Addr().String()
	prometheus.WaitForLog(t, "Server is ready to receive web requests")
	return prometheus
}

// sample's Value is a time, and a number as text.
type sample struct {
	Metric map[string]string
	Value  [2]any
}

func askPrometheus(t *testing.T, prometheus *servertest.Server, expr string) []sample {
	expr = strings.NewReplacer("$model", ".*", "$__rate_interval", "1m").Replace(expr)
	reply := apiValue[struct{ Data struct{ Result []sample } }](t, callAPI(t, prometheus.URL+"/api/v1/query?query="+url.QueryEscape(expr), nil))
	return slices.DeleteFunc(reply.Data.Result, func(s sample) bool { return s.Value[1] == "NaN" })
}

func TestPrometheusFillsEveryPanel(t *testing.T) {
	const key = "s3cret"
	repository := twoVersionsOfTiny(t)
	server := servertest.Start(t, "--api-key="+key, repository, exampleModels+"iris")
	post := func(path, body string, status int) {
		reply := servertest.Send(t, http.MethodPost, server.URL+path, body, "Authorization", "Bearer "+key)
		require.Equal(t, status, reply.Status, reply.Body)
	}
	addModel(t, repository, "", "broken/model.onnx", "no graph")
	prometheus := startPrometheus(t, key, server.URL, serveCUDAMetrics(t))

	// With two tokens to choose from, the text repeats itself, and so is guessed.
	completion := fmt.Sprintf(`{"prompt": %q, "max_tokens": 40, "allowed_token_ids": [50, 51], "seed": 3}`, strings.Repeat("The old mill stood. ", 8))
	prometheus.WaitFor(t, "scrapes under traffic", func() bool {
		post("/v1/completions", completion, http.StatusOK)
		post("/v1/completions", `{"prompt": "T", "temperature": -1}`, http.StatusBadRequest)
		post("/v2/models/iris/infer", irisRow, http.StatusOK)
		post("/v2/repository/models/broken/load", "", http.StatusBadRequest)
		return len(askPrometheus(t, prometheus, `changes(vllm:generation_tokens_total[1m]) >= 3`)) > 0
	})
	for _, q := range panelQueries(t) {
		samples := askPrometheus(t, prometheus, q.expr)
		require.NotEmpty(t, samples, q.title)
		for _, label := range shownLabel.FindAllStringSubmatch(q.shown, -1) {
			assert.True(t, slices.ContainsFunc(samples, func(s sample) bool { return s.Metric[label[1]] != "" }), "%s shows %s", q.title, label[1])
		}
	}

	var raised []string
	for _, alert := range askPrometheus(t, prometheus, "ALERTS") {
		raised = append(raised, alert.Metric["alertname"]+" "+alert.Metric["model_name"])
	}
	assert.Subset(t, raised, []string{"OrtserveModelLoadFailing broken", "OrtserveFastPathOff on-gpu"})
	assert.NotContains(t, prometheus.Log(), "Evaluating rule failed")
	assert.NotContains(t, server.Log(), "/metrics on the HTTP port")
}

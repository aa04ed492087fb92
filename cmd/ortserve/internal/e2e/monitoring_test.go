package e2e

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	"github.com/ortserve/ortserve/cmd/ortserve/internal/telemetry"
	"github.com/ortserve/ortserve/models"
	"github.com/ortserve/ortserve/runtimes"
)

const (
	dashboardFile = moduleRoot + "deploy/grafana/dashboard.json"
	alertsFile    = moduleRoot + "deploy/prometheus/alerts.yaml"
)

// query is PromQL, with the text in which its result's labels are shown.
type query struct{ title, expr, shown string }

func panelQueries(t *testing.T) (queries []query) {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	readJSON(t, dashboardFile, &dashboard)
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets, panel.Title)
		for _, target := range panel.Targets {
			queries = append(queries, query{panel.Title, target.Expr, target.LegendFormat})
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

func alertQueries(t *testing.T) (queries []query) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations struct{ Summary, Description string }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(readFile(t, alertsFile), &file))
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, query{rule.Alert, rule.Expr, rule.Annotations.Summary + rule.Annotations.Description})
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

// serveCUDAMetrics runs the binary's collectors over a made-up model on a GPU, for
// the series that no model on a CPU has. It returns their URL, without /metrics.
func serveCUDAMetrics(t *testing.T) string {
	model := models.Activity{
		LoadedModel: models.LoadedModel{Name: "on-gpu", Info: runtimes.Info{Device: "cuda:0"}},
		Counts:      runtimes.Counts{FastPaths: map[string]bool{"cuda_graphs": false, "device_picks": true}, Cache: runtimes.CacheUse{MaxTokens: 16}},
	}
	server := httptest.NewServer(telemetry.New(telemetry.Options{
		Logger: slog.New(slog.DiscardHandler), DroppedLogLines: func() int64 { return 0 },
		Activity:     func() []models.Activity { return []models.Activity{model} },
		LoadFailures: func() map[string]models.LoadFailures { return nil },
	}).Metrics())
	t.Cleanup(server.Close)
	return server.URL
}

// exposed has the labels of each series, by the metric's name.
type exposed map[string][]map[string]string

var (
	metricName = regexp.MustCompile(`\b(?:ortserve_|vllm:|process_|go_)[a-z0-9_]+`)
	matcher    = regexp.MustCompile(`(\w+)(=|!=|=~|!~)"([^"]*)"`)
	// term is a grouping, a function, one of Grafana's variables or a selector.
	term       = regexp.MustCompile(`\b(?:\w+ by|\w+ without|on|ignoring) \(([^)]*)\)|\w+\(|\$\w+|\b([a-z][\w:]*)(\{[^}]*\})?`)
	shownLabel = regexp.MustCompile(`\{\{(\w+)\}\}|\$labels\.(\w+)`)
)

func exposedMetrics(t *testing.T) exposed {
	server := servertest.Start(t, "tiny="+tinyModels+"llama", adapterOf(t, tinyModels+"llama"))
	waitForMetric(t, server, `ortserve_requests_total{code="200",protocol="rest",route="GET /v2/health/ready"}`, 1)
	// Prometheus adds this metric, and these labels to all.
	all := exposed{"up": {{"job": "", "instance": ""}}}
	for _, url := range []string{server.URL, serveCUDAMetrics(t)} {
		for line := range strings.Lines(servertest.Send(t, http.MethodGet, url+"/metrics", "").Body) {
			if name := metricName.FindString(line); name != "" && line[0] != '#' {
				labels := map[string]string{"job": "", "instance": ""}
				for _, label := range matcher.FindAllStringSubmatch(line, -1) {
					labels[label[1]] = label[3]
				}
				all[name] = append(all[name], labels)
			}
		}
	}
	return all
}

// faults lists the metrics, labels and values in a query that no series has. A grouping's
// labels must be those of the metric that follows it, and the shown ones the first metric's.
func (e exposed) faults(q query) (faults []string) {
	var wanted []string
	for _, label := range shownLabel.FindAllStringSubmatch(q.shown, -1) {
		wanted = append(wanted, label[1]+label[2])
	}
	for _, found := range term.FindAllStringSubmatch(q.expr, -1) {
		wanted = append(wanted, strings.Fields(strings.ReplaceAll(found[1], ",", " "))...)
		name := found[2]
		if slices.Contains([]string{"", "and", "or", "unless", "bool"}, name) {
			continue
		}
		if e[name] == nil {
			return append(faults, name)
		}
		for _, match := range matcher.FindAllStringSubmatch(found[3], -1) {
			wanted = append(wanted, match[1])
			for value := range strings.SplitSeq(match[3], "|") {
				if value != "$model" && !slices.ContainsFunc(e[name], func(labels map[string]string) bool { return labels[match[1]] == value }) {
					faults = append(faults, name+" "+match[1]+"="+value)
				}
			}
		}
		for _, label := range wanted {
			if _, has := e[name][0][label]; !has {
				faults = append(faults, name+" "+label)
			}
		}
		wanted = nil
	}
	return faults
}

func TestTheDashboardAlertsManifestsAndDocsNameRealMetrics(t *testing.T) {
	metrics := exposedMetrics(t)
	for _, q := range slices.Concat(panelQueries(t), alertQueries(t)) {
		assert.Empty(t, metrics.faults(q), q.title)
	}
	for fault, wrong := range map[string]query{
		"queue_depth":                              {expr: `sum(queue_depth)`},
		"ortserve_queue_depth model":               {expr: `sum by (model) (ortserve_queue_depth)`},
		"ortserve_queue_depth path":                {expr: `ortserve_queue_depth > 0`, shown: "{{ $labels.path }}"},
		"ortserve_model_errors_total kind=timeout": {expr: `rate(ortserve_model_errors_total{kind=~"internal|timeout"}[5m])`},
	} {
		assert.Equal(t, []string{fault}, metrics.faults(wrong), "the check must catch this")
	}

	const reference = moduleRoot + "docs/reference/metrics.md"
	files, err := filepath.Glob(moduleRoot + "deploy/*/*.yaml")
	require.NoError(t, err)
	for _, file := range append(files, dashboardFile, reference, moduleRoot+"docs/deployment.md", moduleRoot+"docs/operations.md") {
		for _, name := range metricName.FindAllString(string(readFile(t, file)), -1) {
			// The docs name a histogram without its suffixes.
			assert.True(t, metrics[name] != nil || metrics[name+"_count"] != nil, "%s names %s", file, name)
		}
	}
	documented := metricName.FindAllString(string(readFile(t, reference)), -1)
	for name := range metrics {
		if strings.HasPrefix(name, "ortserve_") || strings.HasPrefix(name, "vllm:") {
			assert.Contains(t, documented, regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, ""))
		}
	}
}

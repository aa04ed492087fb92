package telemetry

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/models"
	"github.com/ortserve/ortserve/runtimes"
)

func TestRecentMetricsAreReadOnceASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads := 0
		registry := registryOf(&recent{Collector: prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
			reads++
			out <- gauge(waiting, float64(reads), "m")
		})})
		values := map[float64]int{}
		for range 60 {
			families, err := registry.Gather()
			require.NoError(t, err)
			values[families[0].GetMetric()[0].GetGauge().GetValue()]++
			time.Sleep(50 * time.Millisecond)
		}
		// Registering reads once too.
		assert.Equal(t, map[float64]int{2: 20, 3: 20, 4: 20}, values)
	})
}

func BenchmarkARoutersScrape(b *testing.B) {
	generator := models.Activity{LoadedModel: models.LoadedModel{Name: "m"}, Counts: runtimes.Counts{Cache: runtimes.CacheUse{MaxTokens: 16}}}
	handler := New(Options{
		Logger: slog.New(slog.DiscardHandler), DroppedLogLines: func() int64 { return 0 },
		Activity:     func() []models.Activity { return []models.Activity{generator} },
		LoadFailures: func() map[string]models.LoadFailures { return nil },
	}).RouterMetrics()
	request := httptest.NewRequest(http.MethodGet, "/metrics", nil)
	b.ReportAllocs()
	for b.Loop() {
		handler.ServeHTTP(&httptest.ResponseRecorder{}, request)
	}
}

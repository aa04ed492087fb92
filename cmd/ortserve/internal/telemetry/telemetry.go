// Package telemetry watches a server's requests, for its metrics, its traces
// and its log.
package telemetry

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"

	"github.com/ortserve/ortserve/models"
)

// Options configure a Telemetry.
type Options struct {
	Logger  *slog.Logger
	Version string
	// LogInputErrors logs why a request was invalid, which may quote its text.
	LogInputErrors bool
	// DroppedLogLines counts what the log's reader did not take.
	DroppedLogLines func() int64
	// Activity lists the models that are serving.
	Activity func() []models.Activity
	// LoadFailures covers those that are meant to.
	LoadFailures func() map[string]models.LoadFailures
}

// Telemetry is middleware for both transports and for the repository.
type Telemetry struct {
	options Options
	// tracing is nil unless the environment asks for traces.
	tracing *tracing

	registry  *prometheus.Registry
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
	models    *modelCollector
	// methods are the gRPC server's, so that callers cannot invent labels.
	methods map[string]grpc.MethodInfo
	// scrapeWarned is when a failed scrape was last logged.
	scrapeWarned atomic.Pointer[time.Time]
}

// New starts tracing too, if OpenTelemetry's variables ask for it.
func New(options Options) *Telemetry {
	registry := prometheus.NewRegistry()
	metrics := promauto.With(registry)
	t := &Telemetry{
		options:  options,
		tracing:  startTracing(options.Version, options.Logger),
		registry: registry,
		requests: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "ortserve_requests_total", Help: "REST and gRPC requests, by route and status.",
		}, []string{"protocol", "route", "code"}),
		durations: metrics.NewHistogramVec(prometheus.HistogramOpts{
			Name: "ortserve_request_duration_seconds", Help: "Time from a request's headers to the end of its reply.", Buckets: latencyBuckets,
		}, []string{"protocol", "route"}),
		models: &modelCollector{activity: options.Activity},
	}
	metrics.NewGauge(prometheus.GaugeOpts{
		Name: "ortserve_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": options.Version},
	}).Set(1)
	metrics.NewCounterFunc(prometheus.CounterOpts{
		Name: "ortserve_log_lines_dropped_total", Help: "Lines that the log's reader was too slow for, or not there to take.",
	}, func() float64 { return float64(options.DroppedLogLines()) })
	registry.MustRegister(t.models, loadCollector(options.LoadFailures))
	return t
}

// Close sends the spans that are left.
func (t *Telemetry) Close(ctx context.Context) {
	if t.tracing != nil {
		if err := t.tracing.provider.Shutdown(ctx); err != nil {
			t.options.Logger.Warn("the last spans were not sent", "error", err)
		}
	}
}

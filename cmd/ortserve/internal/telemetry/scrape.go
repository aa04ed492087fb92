package telemetry

import (
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Metrics answers Prometheus.
func (t *Telemetry) Metrics() http.Handler {
	return promhttp.HandlerFor(registryOf(t.registry, processMetrics()), promhttp.HandlerOpts{})
}

// RouterMetrics is [Telemetry.Metrics] for routers, which poll many times a second
// from close by. Compressing would cost more than it saves.
func (t *Telemetry) RouterMetrics() http.Handler {
	all := registryOf(t.registry, &recent{Collector: processMetrics()})
	return promhttp.HandlerFor(all, promhttp.HandlerOpts{DisableCompression: true, CoalesceGather: true})
}

func processMetrics() prometheus.Collector {
	return registryOf(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
}

func registryOf(parts ...prometheus.Collector) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(parts...)
	return registry
}

// recent collects at most once a second. Reading /proc would be half of a scrape's cost.
type recent struct {
	prometheus.Collector

	mu      sync.Mutex
	read    time.Time
	metrics []prometheus.Metric
}

func (r *recent) Collect(out chan<- prometheus.Metric) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.read) >= time.Second {
		fresh := make(chan prometheus.Metric)
		go func() {
			defer close(fresh)
			r.Collector.Collect(fresh)
		}()
		r.read, r.metrics = time.Now(), nil
		for metric := range fresh {
			r.metrics = append(r.metrics, metric)
		}
	}
	for _, metric := range r.metrics {
		out <- metric
	}
}

// scrapeWarningInterval keeps a router that is refused from filling the log.
const scrapeWarningInterval = time.Minute

// watchScrape neither counts nor traces, since scrapes would outnumber calls.
func (t *Telemetry) watchScrape(next http.Handler, plain http.ResponseWriter, r *http.Request) {
	w := &statusWriter{ResponseWriter: plain, status: http.StatusOK}
	next.ServeHTTP(w, r)
	if w.status < http.StatusBadRequest {
		return
	}
	last, now := t.scrapeWarned.Load(), time.Now()
	if (last == nil || now.Sub(*last) >= scrapeWarningInterval) && t.scrapeWarned.CompareAndSwap(last, &now) {
		t.options.Logger.Warn("a scrape of /metrics on the HTTP port failed; this is logged at most once a minute",
			"status", w.status, "reason", http.StatusText(w.status), "from", r.RemoteAddr)
	}
}

package telemetry

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Metrics answers Prometheus.
func (t *Telemetry) Metrics() http.Handler {
	return promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{})
}

// RouterMetrics is [Telemetry.Metrics] for routers, which poll many times a second
// from close by. Compressing would cost more than it saves.
func (t *Telemetry) RouterMetrics() http.Handler {
	return promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{DisableCompression: true, CoalesceGather: true})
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

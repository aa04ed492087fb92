package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ortserve/ortserve/models"
)

// These have no version, so that the counter is there, at zero, before a new version fails.
var (
	loadFailures = nameDesc("ortserve_model_load_failures_total", "Loads that failed, retries included.")
	// A rate misses a failure at start-up, which precedes the first scrape.
	loadFailing = nameDesc("ortserve_model_load_failing", "1 while the last load of some version has failed.")
)

// loadCollector covers the models that fail to load as well as those that serve.
type loadCollector func() map[string]models.LoadFailures

func (loadCollector) Describe(out chan<- *prometheus.Desc) {
	out <- loadFailures
	out <- loadFailing
}

func (list loadCollector) Collect(out chan<- prometheus.Metric) {
	for name, loads := range list() {
		failing := 0.0
		if loads.Failing {
			failing = 1
		}
		out <- prometheus.MustNewConstMetric(loadFailures, prometheus.CounterValue, float64(loads.Total), name)
		out <- gauge(loadFailing, failing, name)
	}
}

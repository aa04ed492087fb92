package telemetry

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ortserve/ortserve/models"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

const nameLabel, versionLabel = "model_name", "model_version"

var latencyBuckets = []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 180}

var (
	modelInfo = prometheus.NewDesc("ortserve_model_info", "Always 1, for each model that is serving.",
		[]string{nameLabel, versionLabel, "runtime", "task", "device"}, nil)
	queueDepth  = versionDesc("ortserve_queue_depth", "Calls or sequences that wait for the model.")
	queueTime   = versionDesc("ortserve_queue_duration_seconds", "Time spent waiting for the model.")
	batchSize   = versionDesc("ortserve_batch_size", "Rows in each run of the model, or in each decoding step.")
	cacheBytes  = versionDesc("ortserve_kv_cache_bytes", "Memory that the KV cache has allocated.")
	prefixBytes = versionDesc("ortserve_prefix_cache_bytes", "Memory that holds earlier prompts for reuse.")
)

func versionDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{nameLabel, versionLabel}, nil)
}

// modelCollector publishes series for exactly the models that are serving.
type modelCollector struct {
	activity func() []models.Activity

	// mu keeps one prune from acting on a list that another has outdated.
	mu sync.Mutex
	// calls maps a modelVersion to its *callMetrics, and generations a name to
	// its *generationMetrics.
	calls, generations sync.Map
}

type modelVersion struct{ name, version string }

func (c *modelCollector) callsOf(model *models.LoadedModel) *callMetrics {
	return entryOf(c, &c.calls, modelVersion{model.Name, model.Version}, newCallMetrics)
}

func (c *modelCollector) generationOf(name string) *generationMetrics {
	return entryOf(c, &c.generations, name, newGenerationMetrics)
}

func entryOf[Key comparable, Metrics any](c *modelCollector, entries *sync.Map, key Key, create func(Key) *Metrics) *Metrics {
	if entry, found := entries.Load(key); found {
		return entry.(*Metrics)
	}
	// A server that nobody scrapes must forget old models too.
	c.prune()
	return ensure(entries, key, create)
}

func ensure[Key comparable, Metrics any](entries *sync.Map, key Key, create func(Key) *Metrics) *Metrics {
	entry, found := entries.Load(key)
	if !found {
		entry, _ = entries.LoadOrStore(key, create(key))
	}
	return entry.(*Metrics)
}

// prune forgets the models that have gone, and returns those that are serving.
func (c *modelCollector) prune() []models.Activity {
	c.mu.Lock()
	defer c.mu.Unlock()
	serving, kept := c.activity(), map[any]bool{}
	for _, model := range serving {
		kept[model.Name], kept[modelVersion{model.Name, model.Version}] = true, true
	}
	for _, entries := range []*sync.Map{&c.calls, &c.generations} {
		for key := range entries.Range {
			if !kept[key] {
				entries.Delete(key)
			}
		}
	}
	return serving
}

// Describe describes nothing, since the series come and go.
func (*modelCollector) Describe(chan<- *prometheus.Desc) {}

func (c *modelCollector) Collect(out chan<- prometheus.Metric) {
	generators := map[string][]runtimes.Counts{}
	serving := c.prune()
	collectFastPaths(out, serving)
	for _, model := range serving {
		name, version := model.Name, model.Version
		ensure(&c.calls, modelVersion{name, version}, newCallMetrics).collect(out)
		out <- gauge(modelInfo, 1, name, version, model.Runtime, model.Info.Task, model.Info.Device)
		out <- gauge(queueDepth, float64(model.Waiting), name, version)
		out <- prometheus.MustNewConstSummary(queueTime, model.Queue.Count, model.Queue.Total.Seconds(), nil, name, version)
		runs, rows := model.Executions, model.Rows
		if model.Cache.MaxTokens > 0 {
			runs, rows = model.Steps, model.StepRows
			out <- gauge(cacheBytes, float64(model.Cache.Bytes), name, version)
			out <- gauge(prefixBytes, float64(model.Cache.PrefixBytes), name, version)
			generators[name] = append(generators[name], model.Counts)
		}
		out <- prometheus.MustNewConstSummary(batchSize, runs, float64(rows), nil, name, version)
	}
	for name, versions := range generators {
		ensure(&c.generations, name, newGenerationMetrics).collect(out)
		collectEngines(out, name, versions)
	}
}

func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

// callMetrics count the calls to one model version.
type callMetrics struct {
	calls    prometheus.Counter
	errors   *prometheus.CounterVec
	duration prometheus.Histogram
	inFlight prometheus.Gauge
}

func newCallMetrics(model modelVersion) *callMetrics {
	labels := prometheus.Labels{nameLabel: model.name, versionLabel: model.version}
	m := &callMetrics{
		calls: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "ortserve_model_requests_total", Help: "Calls to the model that have ended, by any API.", ConstLabels: labels,
		}),
		errors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "ortserve_model_errors_total", Help: "Calls to the model that failed.", ConstLabels: labels,
		}, []string{"kind"}),
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "ortserve_model_request_duration_seconds", Help: "Time that successful calls took, waiting included.",
			ConstLabels: labels, Buckets: latencyBuckets,
		}),
		inFlight: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "ortserve_model_requests_in_flight", Help: "Calls to the model that are waiting or running.", ConstLabels: labels,
		}),
	}
	// A rate misses the step that creates its series.
	for _, kind := range []v2.Kind{v2.Internal, v2.Invalid, v2.Overloaded, v2.Canceled, v2.TimedOut} {
		m.errors.WithLabelValues(kindNames[kind])
	}
	return m
}

func (m *callMetrics) observe(took time.Duration, err error) {
	m.calls.Inc()
	if err == nil {
		m.duration.Observe(took.Seconds())
	} else {
		m.errors.WithLabelValues(kindNames[v2.KindOf(err)]).Inc()
	}
}

func (m *callMetrics) collect(out chan<- prometheus.Metric) {
	for _, metric := range []prometheus.Collector{m.calls, m.errors, m.duration, m.inFlight} {
		metric.Collect(out)
	}
}

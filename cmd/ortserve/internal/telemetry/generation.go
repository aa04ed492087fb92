package telemetry

import (
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
)

// Generation is measured under vLLM's names, which routers and autoscalers
// read. A router takes one series and does not sum, so versions share theirs.

// blockTokens is the unit in which the cache's capacity is published.
const blockTokens = 16

var (
	waiting       = nameDesc("vllm:num_requests_waiting", "Sequences in the queue.")
	running       = nameDesc("vllm:num_requests_running", "Sequences being generated.")
	cacheUsage    = nameDesc("vllm:kv_cache_usage_perc", "What running sequences need of the KV cache that memory allows, from 0 to 1.")
	preemptions   = nameDesc("vllm:num_preemptions_total", "Sequences put back in the queue for lack of memory.")
	prefixQueries = nameDesc("vllm:prefix_cache_queries_total", "Tokens that were looked for among earlier prompts.")
	prefixHits    = nameDesc("vllm:prefix_cache_hits_total", "Tokens that were found among earlier prompts.")
	drafted       = nameDesc("vllm:spec_decode_num_draft_tokens_total", "Tokens that were guessed ahead.")
	accepted      = nameDesc("vllm:spec_decode_num_accepted_tokens_total", "Guessed tokens that were right.")
	cacheConfig   = nameDesc("vllm:cache_config_info", "Always 1. The labels' product is the most tokens that the KV cache can hold.",
		"block_size", "num_gpu_blocks")
	// llm-d's autoscaler asks for these two without the suffix that vLLM gives them.
	bareQueries = nameDesc("vllm:prefix_cache_queries", "The same as vllm:prefix_cache_queries_total.")
	bareHits    = nameDesc("vllm:prefix_cache_hits", "The same as vllm:prefix_cache_hits_total.")

	tokenBuckets     = []float64{1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000, 50000, 100000}
	tokenTimeBuckets = []float64{.001, .0025, .005, .0075, .01, .015, .02, .03, .05, .075, .1, .15, .25, .5, 1, 2.5, 10}

	// These have all of vLLM's bounds, which queries name, and then finer ones for small models.
	firstTokenBuckets = union([]float64{.001, .005, .01, .02, .04, .06, .08, .1, .25, .5, .75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560}, latencyBuckets)
	interTokenBuckets = union([]float64{.01, .025, .05, .075, .1, .15, .2, .3, .4, .5, .75, 1, 2.5, 5, 7.5, 10, 20, 40, 80}, []float64{.001, .0025, .005})
	callBuckets       = union([]float64{.3, .5, .8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680}, []float64{.005, .025, .1})
)

func union(a, b []float64) []float64 {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func nameDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{nameLabel}, labels...), nil)
}

// collectEngines takes a model's versions, newest first.
func collectEngines(out chan<- prometheus.Metric, name string, versions []runtimes.Counts) {
	var all runtimes.Counts
	for _, version := range versions {
		all.Waiting += version.Waiting
		all.Running += version.Running
		all.Preemptions += version.Preemptions
		all.SoughtTokens += version.SoughtTokens
		all.ReusedTokens += version.ReusedTokens
		all.DraftTokens += version.DraftTokens
		all.AcceptedTokens += version.AcceptedTokens
		all.Cache.Usage = max(all.Cache.Usage, version.Cache.Usage)
	}
	collectAdapters(out, name, versions)
	out <- gauge(waiting, float64(all.Waiting), name)
	out <- gauge(running, float64(all.Running), name)
	out <- gauge(cacheUsage, all.Cache.Usage, name)
	out <- gauge(cacheConfig, 1, name, strconv.Itoa(blockTokens), strconv.Itoa(versions[0].Cache.MaxTokens/blockTokens))
	out <- prometheus.MustNewConstMetric(preemptions, prometheus.CounterValue, float64(all.Preemptions), name)
	out <- prometheus.MustNewConstMetric(prefixQueries, prometheus.CounterValue, float64(all.SoughtTokens), name)
	out <- prometheus.MustNewConstMetric(prefixHits, prometheus.CounterValue, float64(all.ReusedTokens), name)
	out <- prometheus.MustNewConstMetric(bareQueries, prometheus.CounterValue, float64(all.SoughtTokens), name)
	out <- prometheus.MustNewConstMetric(bareHits, prometheus.CounterValue, float64(all.ReusedTokens), name)
	out <- prometheus.MustNewConstMetric(drafted, prometheus.CounterValue, float64(all.DraftTokens), name)
	out <- prometheus.MustNewConstMetric(accepted, prometheus.CounterValue, float64(all.AcceptedTokens), name)
}

// generationMetrics count one model's tokens.
type generationMetrics struct {
	promptTokens, generatedTokens prometheus.Counter
	stopped, reachedLimit         prometheus.Counter
	promptLength, generatedLength prometheus.Histogram
	firstToken, nextToken         prometheus.Histogram
	meanToken                     prometheus.Histogram
	queued, took                  prometheus.Histogram
	// outputToken is nextToken, under the name that vLLM gave it first.
	outputToken prometheus.Histogram
}

func newGenerationMetrics(model string) *generationMetrics {
	labels := prometheus.Labels{nameLabel: model}
	counter := func(name, help string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels})
	}
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, ConstLabels: labels, Buckets: buckets})
	}
	finished := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "vllm:request_success_total", Help: "Sequences that ran to their end.", ConstLabels: labels,
	}, []string{"finished_reason"})
	return &generationMetrics{
		promptTokens:    counter("vllm:prompt_tokens_total", "Tokens of prompts that were read."),
		generatedTokens: counter("vllm:generation_tokens_total", "Tokens that were generated."),
		stopped:         finished.WithLabelValues("stop"),
		reachedLimit:    finished.WithLabelValues("length"),
		promptLength:    histogram("vllm:request_prompt_tokens", "Prompt tokens of each finished sequence.", tokenBuckets),
		generatedLength: histogram("vllm:request_generation_tokens", "Generated tokens of each finished sequence.", tokenBuckets),
		firstToken:      histogram("vllm:time_to_first_token_seconds", "Time from a call to a sequence's first token.", firstTokenBuckets),
		nextToken:       histogram("vllm:inter_token_latency_seconds", "Time between two tokens of a sequence.", interTokenBuckets),
		outputToken:     histogram("vllm:time_per_output_token_seconds", "The same as vllm:inter_token_latency_seconds.", tokenTimeBuckets),
		meanToken:       histogram("vllm:request_time_per_output_token_seconds", "Mean time between the tokens of each finished sequence.", interTokenBuckets),
		queued:          histogram("vllm:request_queue_time_seconds", "Time that successful calls waited in the queue.", callBuckets),
		took:            histogram("vllm:e2e_request_latency_seconds", "Time that successful calls took, waiting included.", callBuckets),
	}
}

func (m *generationMetrics) observe(token runtimes.Token) {
	m.generatedTokens.Inc()
	if token.Count == 1 {
		m.promptTokens.Add(float64(token.PromptTokens))
		m.firstToken.Observe(token.Waited.Seconds())
	} else {
		m.nextToken.Observe(token.Waited.Seconds())
		m.outputToken.Observe(token.Waited.Seconds())
	}
	switch token.FinishReason {
	case "":
		return
	case codecs.FinishEOS, codecs.FinishStop:
		m.stopped.Inc()
	default:
		m.reachedLimit.Inc()
	}
	m.promptLength.Observe(float64(token.PromptTokens))
	m.generatedLength.Observe(float64(token.Count))
	if token.Count > 1 {
		m.meanToken.Observe(token.SinceFirst.Seconds() / float64(token.Count-1))
	}
}

func (m *generationMetrics) observeCall(queued, took time.Duration) {
	m.queued.Observe(queued.Seconds())
	m.took.Observe(took.Seconds())
}

func (m *generationMetrics) collect(out chan<- prometheus.Metric) {
	for _, metric := range []prometheus.Collector{
		m.promptTokens, m.generatedTokens, m.stopped, m.reachedLimit, m.promptLength, m.generatedLength,
		m.firstToken, m.nextToken, m.outputToken, m.meanToken, m.queued, m.took,
	} {
		metric.Collect(out)
	}
}

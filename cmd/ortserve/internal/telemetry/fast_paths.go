package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ortserve/ortserve/models"
)

var (
	fastPathEnabled = nameDesc("ortserve_fast_path_enabled", "1 if the model uses a fast path that suits it, and 0 if that was turned off.", "path")
	graphReplays    = nameDesc("ortserve_cuda_graph_replays_total", "Steps that were one launch of a CUDA graph.")
)

// collectFastPaths counts a path as off if it is off in any of a model's versions.
func collectFastPaths(out chan<- prometheus.Metric, serving []models.Activity) {
	type series struct{ name, path string }
	values, replays := map[series]float64{}, map[string]uint64{}
	for _, model := range serving {
		if _, suits := model.FastPaths["cuda_graphs"]; suits {
			replays[model.Name] += model.Replays
		}
		for path, enabled := range model.FastPaths {
			key := series{model.Name, path}
			if _, seen := values[key]; !enabled {
				values[key] = 0
			} else if !seen {
				values[key] = 1
			}
		}
	}
	for key, value := range values {
		out <- gauge(fastPathEnabled, value, key.name, key.path)
	}
	for name, count := range replays {
		out <- prometheus.MustNewConstMetric(graphReplays, prometheus.CounterValue, float64(count), name)
	}
}

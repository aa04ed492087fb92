package telemetry

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ortserve/ortserve/models"
	"github.com/ortserve/ortserve/runtimes"
)

var adapterRequests = nameDesc("vllm:lora_requests_info", "The Unix time. The labels name the adapters that have work in the model's batch.",
	"max_lora", "running_lora_adapters", "waiting_lora_adapters")

// engineOf names the model whose batch a call runs in. As in vLLM, an adapter's tokens count as its base's.
func engineOf(model *models.LoadedModel) string {
	if model.Info.SharesBase {
		return model.Base
	}
	return model.Name
}

// collectAdapters gives a model with no adapters no series.
func collectAdapters(out chan<- prometheus.Metric, name string, versions []runtimes.Counts) {
	var all runtimes.AdapterUse
	for _, version := range versions {
		use := version.Adapters
		all.Most, all.Running, all.Waiting = max(all.Most, use.Most), append(all.Running, use.Running...), append(all.Waiting, use.Waiting...)
	}
	list := func(names []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ",")
	}
	if all.Most > 0 {
		out <- gauge(adapterRequests, float64(time.Now().UnixMilli())/1000, name, strconv.Itoa(all.Most), list(all.Running), list(all.Waiting))
	}
}

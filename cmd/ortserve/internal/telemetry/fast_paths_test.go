package telemetry

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/models"
)

func TestAFastPathIsOffIfAnyVersionHasItOff(t *testing.T) {
	version := func(name string, paths map[string]bool) (model models.Activity) {
		model.Name, model.FastPaths = name, paths
		return model
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		collectFastPaths(out, []models.Activity{
			version("chat", map[string]bool{"cuda_graphs": true, "device_picks": false, "paged_attention": true}),
			version("chat", map[string]bool{"cuda_graphs": false, "device_picks": true, "paged_attention": true}),
			version("on-cpu", nil),
		})
	}))
	families, err := registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, series := range family.Metric {
			if family.GetName() == "ortserve_fast_path_enabled" {
				values[series.Label[0].GetValue()+" "+series.Label[1].GetValue()] = series.Gauge.GetValue()
			}
		}
	}
	assert.Equal(t, map[string]float64{"chat cuda_graphs": 0, "chat device_picks": 0, "chat paged_attention": 1}, values)
}

//go:build long && linux && amd64

package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestPerfAnalyzerReportsAnEnsemblesSteps(t *testing.T) {
	server := servertest.Start(t, "--device=cpu", "--threads=1", layOut(t, map[string]string{
		"echo/model.onnx": echoGraph, "iris/1/model.onnx": irisGraph,
		"both/config.pbtxt": ensembleOf(`max_batch_size: 8 input { name: "x" data_type: TYPE_FP32 dims: 4 } output { name: "y" data_type: TYPE_INT64 dims: 1 }`,
			"echo INPUT0=x -> OUTPUT0=t", "iris X=t -> output_label=y"),
	}))
	for protocol, address := range map[string]string{"http": strings.TrimPrefix(server.URL, "http://"), "grpc": server.GRPCAddress} {
		report, err := exec.CommandContext(t.Context(), moduleRoot+".ci/perf-analyzer",
			"-m", "both", "-b", "4", "-i", protocol, "-u", address, "--request-count", "100").CombinedOutput()
		require.NoError(t, err, string(report))
		assert.Regexp(t, `(?s)Composing models.*echo, version: 1.*Inference count: 400.*iris, version: 1.*Inference count: 400`, string(report))
	}
}

func TestPerfAnalyzerNeedsNoShapes(t *testing.T) {
	const batched = "max_batch_size: 16 dynamic_batching { preferred_batch_size: 8 max_queue_delay_microseconds: 2000 }"
	server := servertest.Start(t, "--device=cpu", "--threads=1", layOut(t, map[string]string{
		"batched/1/model.onnx": irisGraph, "batched/config.pbtxt": batched,
		"narrowed/1/model.onnx": echoGraph, "narrowed/config.pbtxt": batched + ` input { name: "INPUT0" data_type: TYPE_FP32 dims: 3 }`,
		"vector/1/model.onnx": lookupGraph, "vector/config.pbtxt": batched,
		"bare/model.onnx": irisGraph,
	}))
	for protocol, address := range map[string]string{"http": strings.TrimPrefix(server.URL, "http://"), "grpc": server.GRPCAddress} {
		for _, model := range []string{"batched", "narrowed", "vector", "bare"} {
			t.Run(protocol+"/"+model, func(t *testing.T) {
				args := []string{"-m", model, "-b", "4", "-i", protocol, "-u", address, "--concurrency-range", "4", "--request-count", "400"}
				if model == "vector" {
					args = append(args, "--input-data", "zero") // Random indices would be outside its table.
				}
				report, err := exec.CommandContext(t.Context(), moduleRoot+".ci/perf-analyzer", args...).CombinedOutput()
				t.Log(string(report))
				require.NoError(t, err)
				assert.Regexp(t, `(?s)Batch size: 4.*Request count: 400.*throughput: [1-9]`, string(report))
			})
		}
	}
	all, err := server.REST.ModelStatistics(t.Context(), "", "")
	require.NoError(t, err)
	require.Len(t, all, 4)
	for _, model := range all {
		assert.Equal(t, []uint64{800, 0, 3200}, []uint64{model.Success.Count, model.Fail.Count, model.InferenceCount}, model.Name)
		assert.Equal(t, model.Name != "bare", model.ExecutionCount < 800, "whether %s shares runs", model.Name)
	}
}

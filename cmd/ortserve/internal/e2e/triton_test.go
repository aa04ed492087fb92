package e2e

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

const (
	echoGraph   = exampleModels + "echo-fp32/model.onnx"
	irisGraph   = exampleModels + "iris/model.onnx"
	testGraphs  = moduleRoot + "runtimes/onnx/testdata/"
	lookupGraph = testGraphs + "lookup.onnx"
)

// layOut writes a repository. A text that starts with moduleRoot names a file to copy.
func layOut(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		if strings.HasPrefix(text, moduleRoot) {
			data, err := os.ReadFile(text)
			require.NoError(t, err)
			text = string(data)
		}
		addModel(t, dir, "", name, text)
	}
	return dir
}

func TestOtherServersONNXFoldersKeepTheirMeaning(t *testing.T) {
	const anHour = "max_queue_delay_microseconds: 3600000000"
	server := servertest.Start(t, "--device=cpu", "--threads=1", layOut(t, map[string]string{
		"limited/1/model.onnx": echoGraph,
		"limited/config.pbtxt": `max_batch_size: 2 instance_group { kind: KIND_GPU }
			input { name: "INPUT0" data_type: TYPE_FP32 dims: 4 } output { name: "OUTPUT0" data_type: TYPE_FP32 dims: 4 }`,
		"preferred/1/model.onnx": echoGraph,
		"preferred/config.pbtxt": "max_batch_size: 64 dynamic_batching { preferred_batch_size: 2 " + anHour + " }",
		"softmax/1/model.onnx":   testGraphs + "mixing/softmax-of-rows.onnx",
		"softmax/config.pbtxt":   "max_batch_size: 2 dynamic_batching { " + anHour + " }",
		"column/1/model.onnx":    lookupGraph,
		"column/config.pbtxt":    `max_batch_size: 8 output { name: "value" data_type: TYPE_FP32 dims: 1 }`,
		"odh/model.onnx":         lookupGraph,
		"odh/model-settings.json": `{"implementation": "mlserver_onnx.OnnxModel",
			"parameters": {"extra": {"providers": ["CPUExecutionProvider"], "provider_options": [{}]}}}`,
		"mlflow/model.onnx":  echoGraph,
		"mlflow/MLmodel":     testGraphs + "mlflow/MLmodel",
		"targets/model.onnx": testGraphs + "multi-output.onnx",
	}))
	config := func(model string) string {
		return servertest.Send(t, "GET", server.URL+"/v2/models/"+model+"/config", "").Body
	}
	infer := func(model, body string) string {
		return servertest.Send(t, "POST", server.URL+"/v2/models/"+model+"/infer", body).Body
	}
	row := func(input, shape, data string) string {
		return fmt.Sprintf(`{"inputs": [{"name": %q, "datatype": "FP32", "shape": [%s], "data": [%s]}]}`, input, shape, data)
	}
	runsForTwoCallers := func(model, input, want string) uint64 {
		var callers sync.WaitGroup
		for range 2 {
			callers.Go(func() { assert.Contains(t, infer(model, row(input, "1, 4", "1, 2, 3, 4")), want) })
		}
		callers.Wait()
		statistics, err := server.REST.ModelStatistics(t.Context(), model, "")
		require.NoError(t, err)
		return statistics[0].ExecutionCount
	}

	assert.EqualValues(t, 2, runsForTwoCallers("limited", "INPUT0", `"data":[1.0,2.0,3.0,4.0]`))
	assert.Contains(t, infer("limited", row("INPUT0", "1, 3", "1, 2, 3")), "does not fit [-1 4]")
	assert.Contains(t, config("limited"), `"max_batch_size":2,"input":[{"name":"INPUT0","data_type":"TYPE_FP32","dims":[4]}]`)
	assert.NotContains(t, config("limited"), "dynamic_batching")
	assert.Regexp(t, "WARN.*runs on the CPU.*setting=instance_group", server.Log())

	assert.EqualValues(t, 1, runsForTwoCallers("preferred", "INPUT0", `"data":[1.0,2.0,3.0,4.0]`))
	assert.Contains(t, config("preferred"), `"preferred_batch_size":[2]`)

	assert.EqualValues(t, 2, runsForTwoCallers("softmax", "x", `"data":[1.0,1.0,1.0,1.0]`))
	assert.Regexp(t, "model=softmax.*one by one, because Softmax", server.Log())

	const column = `"inputs": [{"name": "index", "datatype": "INT64", "shape": [2, 1], "data": [2, 0]}]`
	assert.Regexp(t, `"outputs":\[\{"name":"value",[^{]*"shape":\[2,1\][^{]*\}\]`, infer("column", "{"+column+"}"))
	assert.Regexp(t, `"name":"predict".*"data":\[30.0,10.0\]`, infer("odh", "{"+column+`, "outputs": [{"name": "predict"}]}`))

	var reversed []string
	for i := 19; i >= 0; i-- {
		reversed = append(reversed, fmt.Sprintf(`{"name": "f%d", "datatype": "FP64", "shape": [1, 1], "data": [%[1]d]}`, i))
	}
	assert.Contains(t, infer("mlflow", `{"parameters": {"content_type": "pd"}, "inputs": [`+strings.Join(reversed, ",")+"]}"), `"data":[0.0,1.0,2.0,`)
	assert.Regexp(t, `"label".*"probabilities.0".*"probabilities.1"`, infer("targets", row("X", "1, 4", "5, 3, 1, 0")))
}

func TestASettingThatCannotBeKeptIsNamed(t *testing.T) {
	c := newEmptyCaches(t)
	for text, want := range map[string]string{
		"version_polcy { all {} }":                           "did you mean version_policy?",
		`input { name: "X" data_type: TYPE_FP32 dims: [5] }`: "but the graph has [-1 4]",
	} {
		assert.Contains(t, c.refusal(layOut(t, map[string]string{"1/model.onnx": irisGraph, "config.pbtxt": text})), want)
	}
}

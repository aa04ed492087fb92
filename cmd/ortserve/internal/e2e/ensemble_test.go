package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

// ensembleOf takes steps as "MODEL INPUT=TENSOR... -> OUTPUT=TENSOR...".
func ensembleOf(tensors string, steps ...string) string {
	config := `platform: "ensemble" ` + tensors + " ensemble_scheduling {"
	for _, step := range steps {
		words, field := strings.Fields(step), "input_map"
		config += fmt.Sprintf("step { model_name: %q model_version: -1", words[0])
		for _, word := range words[1:] {
			if key, value, isPair := strings.Cut(word, "="); isPair {
				config += fmt.Sprintf(" %s { key: %q value: %q }", field, key, value)
			} else {
				field = "output_map"
			}
		}
		config += "}"
	}
	return config + "}"
}

func TestAnEnsembleAnswersAsItsStepsDoWhileOneIsSwapped(t *testing.T) {
	const scaleGraph = exampleModels + "scale/%d/model.onnx"
	dir := layOut(t, map[string]string{
		"scale/1/model.onnx": fmt.Sprintf(scaleGraph, 1),
		"scale/config.pbtxt": "max_batch_size: 8 dynamic_batching {}",
		"iris/model.onnx":    irisGraph,
		"names/model.onnx":   echoGraph,
		"names/handler.star": `
def postprocess(outputs, request):
    scores = outputs[0]["data"]
    rows = [scores[i:i + 3] for i in range(0, len(scores), 3)]
    return [{"name": "species", "datatype": "BYTES", "data": [["setosa", "versicolor", "virginica"][row.index(max(row))] for row in rows]}]`,
		"flowers/config.pbtxt": ensembleOf(`max_batch_size: 8 input { name: "sizes" data_type: TYPE_FP32 dims: 4 }
			output [{ name: "species" data_type: TYPE_STRING dims: 1 }, { name: "scores" data_type: TYPE_FP32 dims: 3 }]`,
			"scale X=sizes -> product=scaled", "iris X=scaled -> output_probability=scores", "names INPUT0=scores -> species=species"),
	})
	server := servertest.Start(t, "--device=cpu", "--threads=1", dir)
	clients := []v2.Service{server.REST, server.GRPC}
	sizes := v2.NewTensor("sizes", []int64{2, 4}, []float32{5.1, 3.5, 1.4, 0.2, 3.2, 1.6, 3, 1.2})
	// An answer is the species and then the scores.
	inTurn := func(client v2.Service) string {
		call := func(model, input string, tensor v2.Tensor, output string) v2.Tensor {
			tensor.Name, tensor.Parameters = input, nil
			reply, err := client.Infer(t.Context(), &v2.InferRequest{ModelName: model, Inputs: []v2.Tensor{tensor}, Outputs: []v2.RequestedOutput{{Name: output}}})
			require.NoError(t, err)
			return reply.Outputs[0]
		}
		scores := call("iris", "X", call("scale", "X", sizes, "product"), "output_probability")
		return string(call("names", "INPUT0", scores, "species").Data) + string(scores.Data)
	}
	atOnce := func(client v2.Service) string {
		reply, err := client.Infer(t.Context(), &v2.InferRequest{ModelName: "flowers", Inputs: []v2.Tensor{sizes}})
		if !assert.NoError(t, err) {
			return ""
		}
		assert.Equal(t, []int64{2, 1}, reply.Outputs[0].Shape)
		return string(reply.Outputs[0].Data) + string(reply.Outputs[1].Data)
	}

	var answers sync.Map
	var calls atomic.Int64
	var stop atomic.Bool
	var callers sync.WaitGroup
	finish := func() {
		stop.Store(true)
		callers.Wait()
	}
	defer finish()
	for _, client := range slices.Repeat(clients, 4) {
		callers.Go(func() {
			for !stop.Load() {
				answers.Store(atOnce(client), true)
				calls.Add(1)
			}
		})
	}
	var right []string
	for version := 2; version < 8; version++ {
		target := calls.Load() + 50
		server.WaitFor(t, "more calls", func() bool { return calls.Load() >= target })
		addModel(t, dir, "", fmt.Sprintf("scale/%d/model.onnx", version), string(readFile(t, fmt.Sprintf(scaleGraph, 2-version%2))))
		require.NoError(t, server.REST.LoadModel(t.Context(), "scale", nil))
		for _, client := range clients {
			right = append(right, inTurn(client))
			assert.Equal(t, right[len(right)-1], atOnce(client))
		}
	}
	finish()
	assert.NotEqual(t, right[0], right[2], "a swap changes the answer")
	for answer := range answers.Range {
		assert.Contains(t, right, answer)
	}

	for _, client := range []v2.Inspector{server.REST, server.GRPC} {
		config, err := client.ModelConfig(t.Context(), "flowers", "")
		require.NoError(t, err)
		assert.Equal(t, "ensemble", config.Platform)
		require.Len(t, config.Steps, 3)
		assert.Equal(t, v2.EnsembleStep{Model: "scale", Version: -1, Inputs: map[string]string{"X": "sizes"}, Outputs: map[string]string{"product": "scaled"}}, config.Steps[0])
	}
	total := float64(calls.Load()) + float64(len(right))
	waitForMetric(t, server, `ortserve_model_requests_total{model_name="flowers",model_version="1"}`, total)
	waitForMetric(t, server, `ortserve_model_requests_total{model_name="iris",model_version=""}`, total+float64(len(right)))
}

func TestStepsKeepTheirBatchingAndTheRequestsBudget(t *testing.T) {
	const tensors = `max_batch_size: 2 input { name: "x" data_type: TYPE_FP32 dims: -1 } output { name: "y" data_type: TYPE_FP32 dims: -1 }`
	many, allOutputs := []string{"echo INPUT0=x -> OUTPUT0=t0", "echo INPUT0=t40 -> OUTPUT0=y"}, tensors
	for i := range 40 {
		many = append(many, fmt.Sprintf("echo INPUT0=t%d -> OUTPUT0=t%d", i, i+1))
		allOutputs += fmt.Sprintf(` output { name: "t%d" data_type: TYPE_FP32 dims: -1 }`, i)
	}
	server := servertest.Start(t, "--device=cpu", "--threads=1", "--max-request-bytes=1MiB", "--max-request-memory=8MiB", layOut(t, map[string]string{
		"echo/model.onnx":    echoGraph,
		"pairs/1/model.onnx": echoGraph,
		"pairs/config.pbtxt": "max_batch_size: 2 dynamic_batching { max_queue_delay_microseconds: 3600000000 }",
		"short/config.pbtxt": ensembleOf(tensors, "echo INPUT0=x -> OUTPUT0=t", "pairs INPUT0=t -> OUTPUT0=y"),
		"long/config.pbtxt":  ensembleOf(tensors, many...),
		"outer/config.pbtxt": ensembleOf(tensors, "long x=x -> y=t", "long x=t -> y=y"),
		"kept/config.pbtxt":  ensembleOf(allOutputs, many...),
	}))
	call := func(model string, rows int64, values ...float32) (*v2.InferResponse, error) {
		return server.GRPC.Infer(t.Context(), &v2.InferRequest{ModelName: model, Inputs: []v2.Tensor{v2.NewTensor("x", []int64{rows, int64(len(values)) / rows}, values)}})
	}
	var callers sync.WaitGroup
	for _, value := range []float32{1, 2} {
		callers.Go(func() {
			if reply, err := call("short", 1, value); assert.NoError(t, err) {
				assert.Equal(t, v2.NewTensor("y", []int64{1, 1}, []float32{value}), reply.Outputs[0])
			}
		})
	}
	callers.Wait()
	statistics, err := server.REST.ModelStatistics(t.Context(), "pairs", "")
	require.NoError(t, err)
	assert.EqualValues(t, 1, statistics[0].ExecutionCount)

	_, err = call("short", 3, 1, 2, 3)
	assert.ErrorContains(t, err, "3 rows, but the model's max_batch_size is 2")
	// The request counts four times and the reply three, which leaves no room for another copy.
	large := make([]float32, 250_000)
	for _, model := range []string{"long", "outer"} {
		_, err = call(model, 1, large...)
		assert.NoError(t, err, model)
	}
	_, err = call("kept", 1, large...)
	assert.Regexp(t, `step \d+ \(model "echo"\).*--max-request-memory`, err)
	_, err = call("short", 2, large...)
	assert.NoError(t, err)
}

func TestTextModelsAndHandlersAsSteps(t *testing.T) {
	servertest.Need(t, "python3")
	const tensors = `max_batch_size: 4 input { name: "text_input" data_type: TYPE_STRING dims: 1 }
		input { name: "length" data_type: TYPE_INT32 dims: 1 optional: true } output { name: "text_output" data_type: TYPE_STRING dims: -1 }`
	server := servertest.Start(t, "--device=cpu", "--threads=1", "--trust-python", tinyModels+"llama", layOut(t, map[string]string{
		"trim/handler.py": `
from ortserve import reject
class EndpointHandler:
    def __init__(self, path): pass
    def __call__(self, data): return data["inputs"].strip("*") or reject(422, "there is no text")`,
		"story/config.pbtxt":  ensembleOf(tensors, "trim inputs=text_input -> text_output=prompt", "llama text_inputs=prompt max_new_tokens=length -> text_output=text_output"),
		"slip/config.pbtxt":   ensembleOf(tensors, "llama text_inputs=text_input max_new_token=length -> text_output=text_output"),
		"number/config.pbtxt": ensembleOf(tensors, "llama text_inputs=text_input max_new_tokens=length -> prompt_tokens=text_output"),
	}), "--skip-startup-load")
	require.NoError(t, server.REST.LoadModel(t.Context(), "story", nil))
	assert.ErrorContains(t, server.REST.LoadModel(t.Context(), "slip", nil), `step 1 (model "llama"): the input "max_new_token" is neither`)
	assert.ErrorContains(t, server.REST.LoadModel(t.Context(), "number", nil), `the tensor from step 1 (model "llama") is INT64`)

	stored := tinyContinuations(t, "llama")[0]
	body := map[string]any{"text_input": "**" + stored.Prompt, "length": 24, "parameters": map[string]any{"min_new_tokens": 24, "return_full_text": false}}
	assert.Equal(t, stored.Text, apiValue[map[string]any](t, callAPI(t, server.URL+"/v2/models/story/generate", body))["text_output"])

	req := &v2.InferRequest{ModelName: "story", Parameters: v2.Parameters{"max_new_tokens": int64(24), "min_new_tokens": int64(24), "return_full_text": false},
		Inputs: []v2.Tensor{v2.NewBytesTensor("text_input", []int64{1, 1}, []string{stored.Prompt + "*"})}}
	var parts []string
	require.NoError(t, server.GRPC.InferStream(t.Context(), req, func(part *v2.InferResponse) error {
		parts = append(parts, outputStrings(t, part, "text_output")...)
		return nil
	}))
	assert.Greater(t, len(parts), 1)
	assert.Equal(t, stored.Text, strings.Join(parts, ""))

	postTo(t, server, "/v2/models/story/generate", `{"text_input": "*"}`).Refused(t, http.StatusUnprocessableEntity, "there is no text")
}

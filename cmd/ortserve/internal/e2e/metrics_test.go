package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	ofTiny        = `{model_name="tiny"}`
	ofTinyVersion = `{model_name="tiny",model_version=""}`
)

func seriesWith(metrics map[string]float64, text string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(metrics)), func(series string) bool { return !strings.Contains(series, text) })
}

func TestMetricsCountCallsAndTokens(t *testing.T) {
	server := servertest.Start(t, "--device=cpu", "tiny="+tinyModels+"llama", exampleModels+"iris")
	before := server.Metrics(t)
	for _, name := range []string{
		"num_requests_waiting", "num_requests_running", "kv_cache_usage_perc", "generation_tokens_total", "request_prompt_tokens_sum",
		"request_generation_tokens_count", "time_to_first_token_seconds_count", "time_per_output_token_seconds_count",
	} {
		require.Equal(t, []string{"vllm:" + name + ofTiny}, seriesWith(before, "vllm:"+name), "a router takes one series")
		waitForMetric(t, server, "vllm:"+name+ofTiny, 0)
	}
	assert.Regexp(t, `block_size="16",model_name="tiny",num_gpu_blocks="[1-9]`, seriesWith(before, "vllm:cache_config_info"))
	assert.Contains(t, before, `ortserve_model_info{device="cpu",model_name="iris",model_version="",runtime="onnx",task=""}`)

	reply, err := server.REST.Infer(t.Context(), textRequest("tiny", v2.Parameters{"max_new_tokens": 5, "min_new_tokens": 5}, "The mill", "The mill"))
	require.NoError(t, err)
	counts := reply.Outputs[slices.IndexFunc(reply.Outputs, func(output v2.Tensor) bool { return output.Name == "prompt_tokens" })]
	promptTokens, err := v2.Values[int64](counts)
	require.NoError(t, err)
	require.NoError(t, server.GRPC.InferStream(t.Context(), textRequest("tiny", v2.Parameters{"max_new_tokens": 3, "min_new_tokens": 3}, "The mill"),
		func(*v2.InferResponse) error { return nil }))
	_, err = server.GRPC.Infer(t.Context(), textRequest("tiny", v2.Parameters{"temperature": -1}, "T"))
	require.Error(t, err)
	_, err = server.REST.Infer(t.Context(), &v2.InferRequest{ModelName: "iris", Inputs: []v2.Tensor{v2.NewTensor("X", []int64{3, 4}, make([]float32, 12))}})
	require.NoError(t, err)

	const service = `protocol="grpc",route="inference.GRPCInferenceService/`
	waitForMetric(t, server, `ortserve_requests_total{code="200",protocol="rest",route="POST /v2/models/{name}/infer"}`, 2)
	waitForMetric(t, server, `ortserve_requests_total{code="OK",`+service+`ModelStreamInfer"}`, 1)
	waitForMetric(t, server, `ortserve_requests_total{code="InvalidArgument",`+service+`ModelInfer"}`, 1)
	after := server.Metrics(t)
	for series, want := range map[string]float64{
		"ortserve_model_requests_total" + ofTinyVersion:                                  3,
		"ortserve_model_request_duration_seconds_count" + ofTinyVersion:                  2,
		`ortserve_model_errors_total{kind="invalid",model_name="tiny",model_version=""}`: 1,
		`ortserve_batch_size_sum{model_name="iris",model_version=""}`:                    3,
		`ortserve_batch_size_count{model_name="iris",model_version=""}`:                  1,
		`vllm:request_success_total{finished_reason="length",model_name="tiny"}`:         3,
		"vllm:prompt_tokens_total" + ofTiny:                                              3 * float64(promptTokens[0]),
		"vllm:generation_tokens_total" + ofTiny:                                          13,
		"vllm:request_generation_tokens_sum" + ofTiny:                                    13,
		"vllm:time_to_first_token_seconds_count" + ofTiny:                                3,
		"vllm:inter_token_latency_seconds_count" + ofTiny:                                10,
		"vllm:request_time_per_output_token_seconds_count" + ofTiny:                      3,
		"vllm:request_queue_time_seconds_count" + ofTiny:                                 2,
		"vllm:e2e_request_latency_seconds_count" + ofTiny:                                2,
		"vllm:time_per_output_token_seconds_count" + ofTiny:                              10,
	} {
		assert.Equal(t, want, after[series], series)
	}

	for i, call := range [][2]string{
		{"/generate", `{"inputs": "T", "parameters": {"max_new_tokens": 1}}`},
		{"/v1/completions", `{"model": "tiny", "prompt": "T", "max_tokens": 1, "temperature": 0}`},
	} {
		reply := servertest.Send(t, http.MethodPost, server.URL+call[0], call[1])
		require.Equal(t, http.StatusOK, reply.Status, reply.Body)
		metrics := server.Metrics(t)
		assert.EqualValues(t, 4+i, metrics["ortserve_model_requests_total"+ofTinyVersion], call[0])
		assert.EqualValues(t, 14+i, metrics["vllm:generation_tokens_total"+ofTiny], call[0])
	}

	require.NoError(t, server.REST.UnloadModel(t.Context(), "tiny", nil))
	assert.Empty(t, seriesWith(server.Metrics(t), "tiny"))
	require.NoError(t, server.REST.LoadModel(t.Context(), "tiny", nil))
	waitForMetric(t, server, "vllm:generation_tokens_total"+ofTiny, 0)
}

func TestMetricsCountReusedPrompts(t *testing.T) {
	server := servertest.Start(t, "--device=cpu", "tiny="+tinyModels+"llama")
	for range 2 {
		_, err := server.REST.Infer(t.Context(), textRequest("tiny", v2.Parameters{"max_new_tokens": 1, "truncate": 100}, strings.Repeat("x ", 200)))
		require.NoError(t, err)
	}
	const wholeBlocks = 3 * 32
	for _, suffix := range []string{"_total", ""} {
		waitForMetric(t, server, "vllm:prefix_cache_hits"+suffix+ofTiny, wholeBlocks)
		waitForMetric(t, server, "vllm:prefix_cache_queries"+suffix+ofTiny, 200)
	}
	waitForMetric(t, server, "ortserve_prefix_cache_bytes"+ofTinyVersion, wholeBlocks*256)
}

func TestMetricsShowAQueueAndAFullCache(t *testing.T) {
	server := servertest.Start(t, "--max-sequences=8", "--max-memory=1MiB", "tiny="+tinyModels+"llama")
	ctx, cancel := context.WithCancel(t.Context())
	var calling sync.WaitGroup
	calling.Go(func() {
		var texts []string
		for i := range 1000 { // Equal texts would share their blocks.
			texts = append(texts, fmt.Sprint(i))
		}
		request := textRequest("tiny", v2.Parameters{"max_new_tokens": 900, "min_new_tokens": 900}, texts...)
		_, err := server.GRPC.Infer(ctx, request)
		assert.ErrorIs(t, err, context.Canceled)
	})
	var metrics map[string]float64
	server.WaitFor(t, "a nearly full cache", func() bool {
		metrics = server.Metrics(t)
		require.LessOrEqual(t, metrics["vllm:kv_cache_usage_perc"+ofTiny], 1.0)
		return metrics["vllm:kv_cache_usage_perc"+ofTiny] > 0.8
	})
	assert.Greater(t, metrics["vllm:num_requests_waiting"+ofTiny], 100.0)
	assert.Equal(t, metrics["vllm:num_requests_waiting"+ofTiny], metrics["ortserve_queue_depth"+ofTinyVersion])
	assert.InDelta(t, 4.5, metrics["vllm:num_requests_running"+ofTiny], 3.5)
	assert.Greater(t, metrics["ortserve_batch_size_sum"+ofTinyVersion], 2*metrics["ortserve_batch_size_count"+ofTinyVersion])
	assert.Equal(t, 1.0, metrics["ortserve_model_requests_in_flight"+ofTinyVersion])

	cancel()
	calling.Wait()
	waitForMetric(t, server, `ortserve_model_errors_total{kind="canceled",model_name="tiny",model_version=""}`, 1)
	for _, name := range []string{"vllm:num_requests_waiting", "vllm:num_requests_running", "vllm:kv_cache_usage_perc"} {
		waitForMetric(t, server, name+ofTiny, 0)
	}
}

func TestCallersCannotAddSeries(t *testing.T) {
	server := servertest.Start(t, exampleModels+"iris")
	for i := range 3 {
		name := fmt.Sprint("invented", i)
		for _, path := range []string{"/" + name, "/v2/models/" + name + "/infer", "/v2/models/iris/versions/" + name + "/infer", "/v2/repository/models/" + name + "/load"} {
			servertest.Send(t, http.MethodPost, server.URL+path, `{"inputs": []}`)
			servertest.Send(t, name, server.URL+path, "")
		}
		_, err := server.GRPC.Infer(t.Context(), textRequest(name, nil, "T"))
		require.Error(t, err)
		codeOf(t.Context(), t, server.Connection, name+"/"+name)
	}
	waitForMetric(t, server, `ortserve_requests_total{code="Unimplemented",protocol="grpc",route="unknown"}`, 3)
	waitForMetric(t, server, `ortserve_requests_total{code="404",protocol="rest",route="unknown"}`, 6)
	assert.Empty(t, seriesWith(server.Metrics(t), "invented"))
}

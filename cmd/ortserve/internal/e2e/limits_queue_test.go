package e2e

import (
	"context"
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

func TestLimitOnTheQueue(t *testing.T) {
	server := startLimited(t, 256<<20, "--max-queue=1", "--max-sequences=1")
	// One at a time, these sequences last for minutes.
	long := v2.Parameters{"min_new_tokens": 100, "max_new_tokens": 100, "num_return_sequences": 8, "temperature": 0.5}
	go func() {
		_, _ = server.GRPC.Infer(t.Context(), textRequest("gen", long, slices.Repeat([]string{"Hi"}, 1024)...))
	}()
	server.WaitFor(t, "a full queue", func() bool { return server.Metrics(t)[`vllm:num_requests_waiting{model_name="gen"}`] > 1000 })
	for _, route := range limitedRoutes {
		if route.generates {
			status, message := postLimited(t, server.URL+route.path, route.fill(t, []string{"Hi"}, nil))
			assert.Contains(t, message, "--max-queue", route.path)
			assert.Equal(t, http.StatusTooManyRequests, status, route.path)
		}
	}
	for api, call := range tensorCalls(t, server) {
		assert.ErrorContains(t, call(textRequest("gen", nil, "Hi")), "--max-queue", api)
	}
}

func TestLoneTextsAreServedBesideBulkRequests(t *testing.T) {
	server := startLimited(t, 1<<30, "--max-sequences=1")
	bulk := slices.Repeat([]string{"Hi"}, 1024)
	// One at a time, these sequences outlast the test.
	long := v2.Parameters{"min_new_tokens": 20, "max_new_tokens": 20, "num_return_sequences": 8, "temperature": 0.5}
	keepBusy(t, server, 3, textRequest("gen", long, bulk...))
	waiting := func() float64 { return server.Metrics(t)[`vllm:num_requests_waiting{model_name="gen"}`] }
	server.WaitFor(t, "three bulk requests", func() bool { return waiting() > 2*8*1024 })
	keepBusy(t, server, 3, textRequest("embed", nil, bulk...))

	for api, call := range tensorCalls(t, server) {
		for range 5 {
			require.NoError(t, call(textRequest("gen", v2.Parameters{"max_new_tokens": 2}, "Hi")), api)
			require.NoError(t, call(textRequest("embed", nil, "Hi")), api)
		}
	}
	assert.Greater(t, waiting(), 2*8*1024.0, "they did not wait for the bulk requests")
}

func TestWindowsAndHypothesesAreBoundedByMemoryAlone(t *testing.T) {
	models := []string{"tags=" + tinyEncoders + "bert-tokens", "spans=" + tinyEncoders + "bert-spans", "entails=" + tinyEncoders + "bart-entailment"}
	roomy, tight := startCapped(t, models...), servertest.Start(t, append(models, "--max-request-memory=128KiB")...)
	words := func(count int) string { return strings.Repeat("a ", count) }
	// Each makes about 300 sequences, which is more than the queue's limit.
	for model, body := range map[string]map[string]any{
		"tags":    {"inputs": words(393), "parameters": v2.Parameters{"stride": 93}},
		"spans":   {"inputs": map[string]any{"question": "a", "context": words(360)}, "parameters": v2.Parameters{"max_seq_len": 64, "doc_stride": 59}},
		"entails": {"inputs": words(30), "parameters": v2.Parameters{"candidate_labels": strings.Repeat("a,", 300)}},
	} {
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() { assert.Equal(t, http.StatusOK, callAPI(t, roomy.URL+"/models/"+model, body).Status, model) })
		}
		callers.Wait()
		callAPI(t, tight.URL+"/models/"+model, body).Refused(t, http.StatusRequestEntityTooLarge, "fewer windows")
	}
}

// keepBusy has callers repeat request until the test ends.
func keepBusy(t *testing.T, server *servertest.Server, callers int, request *v2.InferRequest) {
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	for range callers {
		running.Go(func() {
			for ctx.Err() == nil {
				_, _ = server.GRPC.Infer(ctx, request)
			}
		})
	}
}

// requireQueueFills repeats request on each API until it finds the queue full.
func requireQueueFills(t *testing.T, server *servertest.Server, request *v2.InferRequest) {
	for api, call := range tensorCalls(t, server) {
		var err error
		server.WaitFor(t, "a refusal over "+api, func() bool {
			err = call(request)
			return err != nil
		})
		require.ErrorContains(t, err, "--max-queue", api)
		assert.Equal(t, v2.Overloaded, v2.KindOf(err), api)
	}
}

func TestLimitOnAnEncodersQueue(t *testing.T) {
	server := startLimited(t, 256<<20, "--max-queue=1", "--max-sequences=1")
	keepBusy(t, server, 1, textRequest("embed", nil, slices.Repeat([]string{"Hi"}, 1024)...))
	for _, route := range limitedRoutes {
		if strings.Contains(route.path+route.body, "embed") {
			var status int
			var message string
			server.WaitFor(t, "a refusal at "+route.path, func() bool {
				status, message = postLimited(t, server.URL+route.path, route.fill(t, []string{"Hi"}, nil))
				return status != http.StatusOK
			})
			assert.Contains(t, message, "--max-queue", route.path)
			assert.Equal(t, http.StatusTooManyRequests, status, route.path)
		}
	}
	requireQueueFills(t, server, textRequest("embed", nil, "Hi"))
}

func TestLimitOnAGraphsQueue(t *testing.T) {
	server := servertest.Start(t, "--max-queue=1", "--threads=1", exampleModels+"iris")
	flowers := func(rows int64) *v2.InferRequest {
		return &v2.InferRequest{ModelName: "iris", Inputs: []v2.Tensor{v2.NewTensor("X", []int64{rows, 4}, make([]float32, 4*rows))}}
	}
	keepBusy(t, server, 4, flowers(1<<14))
	requireQueueFills(t, server, flowers(1))
}

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

func TestAShapeThatItsDataDoesNotFillIsRefused(t *testing.T) {
	server := servertest.Start(t, exampleModels+"echo-uint8")
	infer := func(shape ...int64) (*pb.ModelInferResponse, error) {
		return pb.NewGRPCInferenceServiceClient(server.Connection).ModelInfer(t.Context(), &pb.ModelInferRequest{
			ModelName:        "echo-uint8",
			Inputs:           []*pb.ModelInferRequest_InferInputTensor{{Name: "INPUT0", Datatype: "UINT8", Shape: shape}},
			RawInputContents: [][]byte{{1, 2, 3, 4, 5, 6}},
		})
	}
	for _, shape := range [][]int64{{-1, 4}, {-1, 0}, {-1, -1}, {-2, -3}, {2, 4}, {1, 3}, {1 << 40, 1 << 40}, {1, 2, 3}, {}} {
		_, err := infer(shape...)
		assert.Equal(t, codes.InvalidArgument, status.Code(err), "%v: %v", shape, err)
	}
	reply, err := infer(-1, 3)
	require.NoError(t, err)
	assert.Equal(t, []int64{2, 3}, reply.GetOutputs()[0].GetShape())
}

func TestCallersInOneBatchKeepTheirOwnRowsAndParameters(t *testing.T) {
	const echoParameters = `def preprocess(request):
    return {"inputs": request["inputs"], "sent": request["parameters"]}

def postprocess(outputs, request):
    return [outputs[0] | {"parameters": request["sent"]}]
`
	// One batch can only be full, and the other only be late.
	for callers, batching := range map[int]string{3: `{"max_batch_size": 3, "max_batch_time": 3600}`, 1: `{"max_batch_size": 3, "max_batch_time": 0.01}`} {
		server := servertest.Start(t, "echo="+addModel(t, t.TempDir(), exampleModels+"echo-int64", "model-settings.json", batching, "handler.star", echoParameters))
		var calling sync.WaitGroup
		for caller := range int64(callers) {
			calling.Go(func() {
				rows := v2.NewTensor("INPUT0", []int64{caller + 1, 2}, slices.Repeat([]int64{caller, 7}, int(caller+1)))
				parameters := v2.Parameters{"id": fmt.Sprint(123 + caller), "count": caller}
				reply, err := server.GRPC.Infer(t.Context(), &v2.InferRequest{ModelName: "echo", Parameters: parameters, Inputs: []v2.Tensor{rows}})
				if rows.Name, rows.Parameters = "OUTPUT0", parameters; assert.NoError(t, err) {
					assert.Equal(t, []v2.Tensor{rows}, reply.Outputs)
				}
			})
		}
		calling.Wait()
		waitForMetric(t, server, `ortserve_batch_size_count{model_name="echo",model_version=""}`, 1)
	}
}

func TestAStreamSendsOnlyWholeCharacters(t *testing.T) {
	const text = "한국어 😀"
	server := servertest.Start(t, tinyModels+"llama")
	events, joined := tgiEvents(t, callAPI(t, server.URL+"/generate_stream", tgiBody("T", `"regex": "`+text+`"`)))
	assert.Equal(t, text, joined)
	assert.Greater(t, len(events), 2*len([]rune(text)), "the characters must span tokens")
}

func TestACallerWhoDisconnectsStopsItsGeneration(t *testing.T) {
	// It would generate 900,000 tokens, one at a time.
	texts, parameters := slices.Repeat([]string{"T"}, 1000), v2.Parameters{"max_new_tokens": 900, "ignore_eos": true}
	request := textRequest("tiny", parameters, texts...)
	drop := func(*v2.InferResponse) error { return nil }
	post := func(ctx context.Context, url string, body any) {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(jsonOf(t, body)))
		assert.NoError(t, err)
		if reply, err := http.DefaultClient.Do(request); err == nil {
			defer reply.Body.Close()
			<-ctx.Done()
		}
	}
	server := servertest.Start(t, "--max-sequences=1", "--stream-timeout=1h", "tiny="+tinyModels+"llama")
	var disconnects float64
	for name, call := range map[string]func(context.Context){
		"REST":           func(ctx context.Context) { _, _ = server.REST.Infer(ctx, request) },
		"gRPC":           func(ctx context.Context) { _, _ = server.GRPC.Infer(ctx, request) },
		"REST, streamed": func(ctx context.Context) { _ = server.REST.InferStream(ctx, request, drop) },
		"gRPC, streamed": func(ctx context.Context) { _ = server.GRPC.InferStream(ctx, request, drop) },
		"Endpoints": func(ctx context.Context) {
			post(ctx, server.URL, map[string]any{"inputs": texts, "parameters": parameters})
		},
		"OpenAI": func(ctx context.Context) {
			post(ctx, server.URL+"/v1/completions", map[string]any{"prompt": texts, "max_tokens": 900, "ignore_eos": true})
		},
	} {
		ctx, disconnect := context.WithCancel(t.Context())
		var calling sync.WaitGroup
		calling.Go(func() { call(ctx) })
		waitForMetric(t, server, "vllm:num_requests_running"+ofTiny, 1)
		disconnect()
		calling.Wait()
		disconnects++
		waitForMetric(t, server, `ortserve_model_errors_total{kind="canceled",model_name="tiny",model_version=""}`, disconnects)
		waitForMetric(t, server, "vllm:num_requests_waiting"+ofTiny, 0)
		waitForMetric(t, server, "vllm:num_requests_running"+ofTiny, 0)
		require.Less(t, server.Metrics(t)["ortserve_batch_size_count"+ofTinyVersion], 800_000.0, name)
	}
}

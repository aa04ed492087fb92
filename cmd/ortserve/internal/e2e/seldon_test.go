package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

// The server gets no arguments, only the variables of Seldon's own MLServer pod.
func TestSeldonCore2AgentOverGRPC(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "models")
	command := exec.Command(servertest.Binary(t), "serve", "--threads=1")
	command.Env = append(os.Environ(), "MLSERVER_HTTP_PORT=0", "MLSERVER_GRPC_PORT=0", "MLSERVER_METRICS_PORT=0",
		"MLSERVER_MODELS_DIR="+dir, "MLSERVER_LOAD_MODELS_AT_STARTUP=false", "MLSERVER_GRPC_MAX_MESSAGE_LENGTH=1048576000")
	server := servertest.Launch(t, command)
	ctx, agent := t.Context(), pb.NewGRPCInferenceServiceClient(server.Connection)
	want := tinyContinuations(t, "qwen2")[0]

	download := func(name string) {
		folder := filepath.Join(dir, name, "1")
		require.NoError(t, os.CopyFS(folder, os.DirFS(tinyModels+"qwen2")))
		require.NoError(t, os.WriteFile(filepath.Join(folder, "model-settings.json"), fmt.Appendf(nil,
			`{"name":%q,"parallel_workers":0,"implementation":"mlserver_huggingface.HuggingFaceRuntime",
			"parameters":{"version":"1","extra":{"task":"text-generation"}}}`, name), 0o644))
	}
	load := func(name string) {
		_, err := agent.RepositoryModelLoad(ctx, &pb.RepositoryModelLoadRequest{ModelName: name})
		require.NoError(t, err)
	}
	unload := func(name string) {
		_, err := agent.RepositoryModelUnload(ctx, &pb.RepositoryModelUnloadRequest{ModelName: name})
		require.NoError(t, err)
	}
	states := func() map[string]string {
		index, err := agent.RepositoryIndex(ctx, &pb.RepositoryIndexRequest{})
		require.NoError(t, err)
		states := map[string]string{}
		for _, model := range index.GetModels() {
			states[model.GetName()] = model.GetState()
		}
		return states
	}
	request := func(name string) *pb.ModelInferRequest {
		return &pb.ModelInferRequest{
			ModelName: name,
			Parameters: map[string]*pb.InferParameter{
				"max_new_tokens": {ParameterChoice: &pb.InferParameter_Int64Param{Int64Param: 24}},
			},
			Inputs: []*pb.ModelInferRequest_InferInputTensor{{
				Name: "args", Datatype: "BYTES", Shape: []int64{1},
				Contents: &pb.InferTensorContents{BytesContents: [][]byte{[]byte(want.Prompt)}},
			}},
			Outputs: []*pb.ModelInferRequest_InferRequestedOutputTensor{{Name: "generated_text"}},
		}
	}
	textOf := func(reply *pb.ModelInferResponse) string {
		require.Len(t, reply.GetOutputs(), 1)
		return string(reply.GetOutputs()[0].GetContents().GetBytesContents()[0])
	}

	// The agent waits for nothing but liveness, and makes the folder later.
	live, err := agent.ServerLive(ctx, &pb.ServerLiveRequest{})
	require.NoError(t, err)
	require.True(t, live.GetLive())
	assert.Empty(t, states())
	download("text_1")
	load("text_1")
	server.WaitReady(t)

	reply, err := agent.ModelInfer(ctx, request("text_1"))
	require.NoError(t, err)
	assert.Equal(t, want.Prompt+want.Text, textOf(reply))

	stream, err := agent.ModelStreamInfer(ctx)
	require.NoError(t, err)
	require.NoError(t, stream.Send(request("text_1")))
	require.NoError(t, stream.CloseSend())
	var joined string
	for err = stream.RecvMsg(reply); err == nil; err = stream.RecvMsg(reply) {
		joined += textOf(reply)
	}
	require.Equal(t, io.EOF, err)
	assert.Equal(t, want.Prompt+want.Text, joined)

	// A bad request makes the agent load again, which must cost nothing.
	load("text_1")
	assert.Equal(t, 1, strings.Count(server.Log(), `msg="loading model"`))

	// It evicts a model to make room, and brings it back on NOT_FOUND.
	unload("text_1")
	_, err = agent.ModelInfer(ctx, request("text_1"))
	require.Equal(t, codes.NotFound, status.Code(err))
	load("text_1")

	download("text_2")
	load("text_2")
	unload("text_1")
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "text_1")))
	assert.Equal(t, map[string]string{"text_2": "READY"}, states())

	// After its own restart it unloads what is left.
	unload("text_2")
	assert.Equal(t, map[string]string{"text_2": "UNAVAILABLE"}, states())
	assert.NotContains(t, server.Log(), "level=WARN")
	assert.NoError(t, server.Stop())
}

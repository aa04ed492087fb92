package e2e

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestAChatFromSeldonsAgentGetsTheReplyOfOpenAIsRoute(t *testing.T) {
	repository := t.TempDir()
	addModel(t, repository+"/chat_1/1", tinyChatModel(t), "model-settings.json", `{"name": "chat_1", "parameters": {"version": "1"}}`)
	server := servertest.Start(t, "--threads=1", repository)
	type completion struct {
		Model          string
		Version        string `json:"model_version"`
		Choices, Usage any
	}
	var want, got completion
	direct := servertest.Send(t, http.MethodPost, server.URL+"/v1/chat/completions",
		`{"messages": [{"role": "user", "content": "Hi"}], "temperature": 0, "max_tokens": 8}`)
	require.NoError(t, json.Unmarshal([]byte(direct.Body), &want))
	require.Equal(t, "1", want.Version, direct.Body)

	rest := map[string]any{"temperature": 0, "max_tokens": 8}
	request := &v2.InferRequest{ModelName: "chat_1", Parameters: v2.Parameters{"llm_parameters": rest, "kwargs": rest}}
	for name, text := range map[string]string{"role": "user", "content": "Hi", "type": "text"} {
		request.Inputs = append(request.Inputs, v2.NewBytesTensor(name, []int64{1}, []string{text}))
	}
	reply, err := server.REST.Infer(t.Context(), request)
	require.NoError(t, err)
	require.Equal(t, "output_all", reply.Outputs[2].Name)
	relayed, err := reply.Outputs[2].Strings()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(relayed[0]), &got))
	assert.Equal(t, want, got)
}

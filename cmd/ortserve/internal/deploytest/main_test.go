//go:build integration && linux

// Package deploytest runs what deploy/ and the Dockerfile describe, with no
// cluster and no container engine.
package deploytest

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	checkout  = "../../../../"
	textModel = checkout + "runtimes/huggingface/testdata/tiny/llama"
	onnxModel = checkout + "examples/models/iris"
)

func TestMain(m *testing.M) { servertest.Main(m) }

// knownGeneration returns a request to the text model, and transformers' answer to it.
func knownGeneration(t *testing.T, model string) (request *v2.InferRequest, want string) {
	var stored []struct{ Prompt, Text string }
	data, err := os.ReadFile(textModel + "/expected.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &stored))
	return &v2.InferRequest{
		ModelName:  model,
		Parameters: v2.Parameters{"max_new_tokens": 24, "return_full_text": false},
		Inputs:     []v2.Tensor{v2.NewBytesTensor("text_inputs", []int64{1}, []string{stored[0].Prompt})},
		Outputs:    []v2.RequestedOutput{{Name: "generated_text"}},
	}, stored[0].Text
}

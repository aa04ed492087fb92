package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	tinyModels    = "../../runtimes/huggingface/testdata/tiny/"
	exampleModels = "../../examples/models/"
)

func TestMain(m *testing.M) { servertest.Main(m) }

func textRequest(model string, parameters v2.Parameters, texts ...string) *v2.InferRequest {
	return &v2.InferRequest{
		ModelName:  model,
		Parameters: parameters,
		Inputs:     []v2.Tensor{v2.NewBytesTensor("text_inputs", []int64{1}, texts)},
	}
}

func outputStrings(t testing.TB, reply *v2.InferResponse, name string) []string {
	t.Helper()
	for _, output := range reply.Outputs {
		if output.Name == name {
			values, err := output.Strings()
			require.NoError(t, err)
			return values
		}
	}
	require.FailNow(t, "the reply lacks an output", name)
	return nil
}

//go:build integration

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestAPythonModelGetsGeneratesMembersAndNamesItsDevice(t *testing.T) {
	const config = `backend: "python" output { name: "text_output" data_type: TYPE_STRING dims: 1 }
		input [{ name: "text_input" data_type: TYPE_STRING dims: 1 }, { name: "max_tokens" data_type: TYPE_INT32 dims: 1 optional: true }]`
	const code = `
import numpy as np
import triton_python_backend_utils as pb_utils

class TritonPythonModel:
    def initialize(self, args):
        self.kind = args["model_instance_kind"]

    def execute(self, requests):
        given = {tensor.name(): tensor.as_numpy() for tensor in requests[0].inputs()}
        text = f"{self.kind} {given['max_tokens'].tolist() if 'max_tokens' in given else None}"
        return [pb_utils.InferenceResponse([pb_utils.Tensor("text_output", np.full(given["text_input"].shape, text, object))])]
`
	server := servertest.Start(t, "--trust-python", "--python", pinnedPython(t, "reference"), layOut(t, map[string]string{
		"flat/config.pbtxt": config, "flat/1/model.py": code,
		"rows/config.pbtxt": config + " max_batch_size: 4 instance_group { kind: KIND_GPU }", "rows/1/model.py": code,
	}))
	for name, want := range map[string]string{"flat": "CPU [5]", "rows": "GPU [[5]]"} {
		settings, err := server.REST.ModelConfig(t.Context(), name, "")
		require.NoError(t, err)
		assert.Equal(t, name == "rows", settings.OnGPU)
		body := map[string]any{"text_input": "x", "max_tokens": 5, "stray": 1}
		reply := apiValue[map[string]any](t, callAPI(t, server.URL+"/v2/models/"+name+"/generate", body))
		assert.Equal(t, want, reply["text_output"])
		assert.Equal(t, map[string]any{"ignored_parameters": "stray"}, reply["parameters"])
	}
}

//go:build integration

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestTritonclientOnTheExampleEnsemble(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(moduleRoot+"examples/ensemble")))
	// The pinned environment has these packages.
	for _, step := range []string{"tokenizer", "labels"} {
		require.NoError(t, os.Remove(filepath.Join(dir, step, "1/requirements.txt")))
	}
	server := servertest.Start(t, "--device=cpu", "--trust-python", "--python", pinnedPython(t, "reference"), "--skip-startup-load", dir)
	run := exec.CommandContext(t.Context(), pinnedPython(t, "tritonclient"),
		"-m", "pytest", "-q", "-p", "no:cacheprovider", "conformance/clients/test_tritonclient_ensemble.py")
	run.Env = append(os.Environ(), "SERVER_HTTP="+strings.TrimPrefix(server.URL, "http://"), "SERVER_GRPC="+server.GRPCAddress,
		"SERVER_MODELS="+dir, "no_proxy=127.0.0.1")
	run.Dir, run.Stdout, run.Stderr = moduleRoot, t.Output(), t.Output()
	require.NoError(t, run.Run())
}

const tritonProbe = `
import json
import numpy as np
import triton_python_backend_utils as pb_utils
from helper import GREETING

class TritonPythonModel:
    def initialize(self, args):
        self.args = args
        output = pb_utils.get_output_config_by_name(json.loads(args["model_config"]), "twice")
        self.dtype = pb_utils.triton_string_to_numpy(output["data_type"])

    async def execute(self, requests):
        do = json.loads(requests[0].parameters()).get("do")
        x = pb_utils.get_input_tensor_by_name(requests[0], "x").as_numpy()
        if do == "refuse":
            return [pb_utils.InferenceResponse(error=pb_utils.TritonError("no good", pb_utils.TritonError.INVALID_ARG))]
        if do == "fail":
            return [pb_utils.InferenceResponse(error=pb_utils.TritonError("broken"))]
        if do == "call":
            pb_utils.InferenceRequest()
        x *= 2
        notes = [GREETING, self.args["model_name"], self.args["model_version"], pb_utils.get_input_tensor_by_name(requests[0], "y")]
        twice = x.astype(np.float64 if do == "widen" else self.dtype).T
        outputs = [pb_utils.Tensor("twice", twice), pb_utils.Tensor("notes", np.array(notes, object))]
        return None if do == "forget" else [pb_utils.InferenceResponse(outputs, parameters={"rows": len(x)})]

    def finalize(self):
        print("finalized")
`

func TestModelsOfTritonsPythonBackend(t *testing.T) {
	const config = `backend: "python"
		input [{ name: "x" data_type: TYPE_INT16 dims: [-1, -1] }, { name: "y" data_type: TYPE_BOOL dims: 1 optional: true }]
		output [{ name: "twice" data_type: TYPE_FP16 dims: [-1, -1] }, { name: "notes" data_type: TYPE_STRING dims: -1 }]`
	files := map[string]string{"probe/helper.py": `GREETING = "héllo"`, "classless/1/model.py": "import json"}
	for name, more := range map[string]string{
		"probe": "", "classless": "", "decoupled": "model_transaction_policy { decoupled: True }",
		"packed": `parameters { key: "EXECUTION_ENV_PATH" value { string_value: "env.tar.gz" } }`,
	} {
		if files[name+"/config.pbtxt"] = config + more; name != "classless" {
			files[name+"/1/model.py"] = tritonProbe
		}
	}
	dir := layOut(t, files)
	assert.Contains(t, newEmptyCaches(t).refusal(dir+"/probe"), "pass --trust-python")

	server := servertest.Start(t, "--trust-python", "--python", pinnedPython(t, "tritonclient"), "--skip-startup-load", dir)
	for name, want := range map[string]string{"classless": "must define the class TritonPythonModel", "decoupled": "one response for each request", "packed": "requirements.txt"} {
		assert.ErrorContains(t, server.REST.LoadModel(t.Context(), name, nil), want)
	}
	require.NoError(t, server.REST.LoadModel(t.Context(), "probe", nil))
	call := func(do string) servertest.Reply {
		return postTo(t, server, "/v2/models/probe/infer",
			fmt.Sprintf(`{"parameters": {"do": %q}, "inputs": [{"name": "x", "datatype": "INT16", "shape": [2, 2], "data": [1, 2, 3, -4]}]}`, do))
	}
	reply := call("").Body
	assert.Contains(t, reply, `"datatype":"FP16","shape":[2,2],"data":[2.0,6.0,4.0,-8.0]`)
	assert.Contains(t, reply, `"data":["héllo","probe","1","None"]`)
	assert.Contains(t, reply, `"parameters":{"rows":2}`)
	call("refuse").Refused(t, http.StatusBadRequest, "no good")
	call("fail").Refused(t, http.StatusInternalServerError, "broken")
	call("widen").Refused(t, http.StatusInternalServerError, "as FP64, but config.pbtxt says FP16")
	call("call").Refused(t, http.StatusBadRequest, "model.py:21: in execute: AttributeError: triton_python_backend_utils.InferenceRequest is not supported; make")
	call("forget").Refused(t, http.StatusBadRequest, "model.py: TypeError: execute must return a list")
	require.NoError(t, server.REST.UnloadModel(t.Context(), "probe", nil))
	server.WaitForLog(t, "finalized")
}

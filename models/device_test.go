package models

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAskingForTheCPUBeatsAnotherServersGPU(t *testing.T) {
	for flag, want := range map[string]string{"auto": "cuda", "cuda:1": "cuda:1", "cpu": "cpu"} {
		h := newHarness(t, files{
			"triton/1/model.onnx": "a", "triton/config.pbtxt": "instance_group { kind: KIND_GPU }",
			"mlserver/model.onnx": "b", "mlserver/model-settings.json": `{"parameters": {"extra": {"providers": ["CUDAExecutionProvider"]}}}`,
			"own/model.onnx": "c", "own/model-settings.json": `{"parameters": {"extra": {"device": "cuda"}}}`,
		})
		h.options.Device = flag
		require.NoError(t, h.started().StartupError())
		assert.Equal(t, []string{want, want, "cuda"}, []string{h.spec("triton").Device, h.spec("mlserver").Device, h.spec("own").Device})
		for _, setting := range []string{"setting=instance_group", "setting=parameters.extra.providers"} {
			assert.Equal(t, flag == "cpu", strings.Contains(h.logged(), setting), flag)
		}
	}
}

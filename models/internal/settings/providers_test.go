package settings

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func withONNXExtra(extra string) (Model, error) {
	return ParseModel([]byte(`{"implementation": "mlserver_onnx.OnnxModel", "parameters": {"extra": {`+extra+`}}}`), Environment{})
}

func TestProvidersChooseTheDevice(t *testing.T) {
	const cuda, cpu = `"CUDAExecutionProvider"`, `"CPUExecutionProvider"`
	for extra, want := range map[string]struct {
		device  string
		options any
	}{
		`"providers": [` + cuda + `]`:                                       {"cuda", nil},
		`"providers": [` + cuda + `], "device": "cpu"`:                      {"cpu", nil},
		`"providers": [` + cpu + `], "provider_options": [{}]`:              {"cpu", nil},
		`"provider_options": [{}]`:                                          {"", nil},
		`"providers": [` + cuda + `, ` + cpu + `]`:                          {"", nil},
		`"providers": [` + cuda + `], "provider_options": {"device_id": 1}`: {"cuda:1", map[string]any{}},
		`"providers": ["TensorrtExecutionProvider", ` + cuda + `], "provider_options": [{"trt_fp16_enable": 1}, {"use_tf32": "0"}]`: {
			"cuda", map[string]any{"use_tf32": "0"},
		},
	} {
		m, err := withONNXExtra(extra)
		require.NoError(t, err, extra)
		assert.Equal(t, want.device, m.Device, extra)
		assert.Equal(t, want.options, m.Extra["provider_options"], extra)
	}
	for extra, want := range map[string]string{
		`"providers": ["CudaExecutionProvider"]`:                   "must be a list with CUDAExecutionProvider or CPUExecutionProvider",
		`"providers": [` + cpu + `], "provider_options": [{}, {}]`: "must be one object for each of the providers",
		`"provider": [` + cuda + `]`:                               "did you mean providers?",
	} {
		_, err := withONNXExtra(extra)
		assert.ErrorContains(t, err, want)
	}
}

func TestProvidersFromAVariableAreForMLServersONNXModels(t *testing.T) {
	variables := map[string]string{"MLSERVER_MODEL_ONNX_PROVIDERS": `["CUDAExecutionProvider"]`}
	env, err := ReadEnvironment(func(name string) string { return variables[name] })
	require.NoError(t, err)
	for file, want := range map[string]string{
		`{"implementation": "mlserver_onnx.OnnxModel"}`:                                                                   "cuda",
		`{"implementation": "mlserver_onnx.OnnxModel", "parameters": {"extra": {"providers": ["CPUExecutionProvider"]}}}`: "cpu",
		`{}`: "",
	} {
		m, err := ParseModel([]byte(file), env)
		require.NoError(t, err)
		assert.Equal(t, want, m.Device, file)
	}
}

package settings

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func assertInRange(t *testing.T, m Model) {
	assert.GreaterOrEqual(t, m.MaxBatchSize, 0)
	assert.True(t, m.MaxBatchTime >= 0 && m.MaxBatchTime.Seconds() <= maxBatchSeconds)
	for _, tensor := range append(m.Inputs, m.Outputs...) {
		assert.NotEmpty(t, tensor.Name)
		for _, dim := range tensor.Shape {
			assert.GreaterOrEqual(t, dim, int64(-1))
		}
	}
}

func FuzzParseTriton(f *testing.F) {
	f.Add(readTestdata(f, "config.pbtxt"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if config, err := ParseTriton(data); err == nil {
			assertInRange(t, config.Over(Model{}))
			assert.LessOrEqual(t, len(config.Versions([]int64{1, 2})), maxSpecificVersions)
		}
	})
}

// What `pull --output` writes of any settings must be read back the same.
func FuzzParseModel(f *testing.F) {
	f.Add([]byte(`{"name": "m", "implementation": "mlserver_huggingface.X", "max_batch_size": "2", "max_batch_time": 0.5,
		"inputs": [{"name": "x", "datatype": "fp32", "shape": [-1], "parameters": {"content_type": "np"}}],
		"parameters": {"version": "1", "uri": ".", "extra": {"task": "translation", "task_suffix": "_en_to_de", "device": -1,
		"model_kwargs": {"revision": "v1", "file_name": "a.onnx", "subfolder": "onnx", "device_map": "cpu"}}}}`))
	f.Add([]byte("\xff\xfe{\x00}\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := ParseModel(data, Environment{})
		if err != nil {
			return
		}
		assertInRange(t, m)
		exported, err := m.Export()
		require.NoError(t, err)
		again, err := ParseModel(exported, Environment{})
		if len(exported) <= maxFileBytes {
			require.NoError(t, err, string(exported))
			assert.Equal(t, []any{m.Name, m.Version, m.Device, m.MaxBatchSize, m.MaxBatchTime},
				[]any{again.Name, again.Version, again.Device, again.MaxBatchSize, again.MaxBatchTime})
		}
	})
}

func FuzzReadEnvironment(f *testing.F) {
	f.Add(`{"task": "fill-mask"}`, `[{"name": "x", "datatype": "BYTES", "shape": [1]}]`, `[{"name": "c", "value": "0.5", "type": "FLOAT"}]`)
	f.Fuzz(func(t *testing.T, extra, inputs, unit string) {
		variables := map[string]string{"MLSERVER_MODEL_EXTRA": extra, "MLSERVER_MODEL_INPUTS": inputs, "PREDICTIVE_UNIT_PARAMETERS": unit}
		if env, err := ReadEnvironment(func(name string) string { return variables[name] }); err == nil {
			assertInRange(t, env.Model())
		}
	})
}

func FuzzServerSettings(f *testing.F) {
	f.Add([]byte(`{"host": "::", "http_port": "80", "metrics_endpoint": null, "grpc_max_message_length": -1, "debug": "no"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		s := Server{HTTPPort: new(0), MaxRequestBytes: new(int64(0))}
		if s.ReadFile(data) == nil {
			assert.True(t, *s.HTTPPort >= 0 && *s.HTTPPort < 1<<16 && *s.MaxRequestBytes >= 0)
		}
	})
}

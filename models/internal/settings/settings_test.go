package settings

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

func readTestdata(t testing.TB, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return data
}

// savedAs returns text as editors and shells save it.
func savedAs(t *testing.T, text string) map[string][]byte {
	forms := map[string][]byte{"CR": []byte(strings.ReplaceAll(text, "\n", "\r"))}
	for name, to := range map[string]encoding.Encoding{
		"UTF-8":            unicode.UTF8,
		"UTF-8 with a BOM": unicode.UTF8BOM,
		"UTF-16LE":         unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":         unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		data, err := to.NewEncoder().Bytes([]byte(strings.ReplaceAll(text, "\n", "\r\n")))
		require.NoError(t, err)
		forms[name] = data
	}
	return forms
}

func TestModelSettingsAsPeopleSaveThem(t *testing.T) {
	const text = `{
  "name": "café", "max_batch_size": " 8 ", "max_batch_time": "0.25", "platform": null,
  "inputs": [{"name": "x", "datatype": "fp32", "shape": ["-1", 4.0]}],
  "parameters": {"version": 2, "extra": {"device": "0", "dtype": "FP16"}}
}`
	for form, data := range savedAs(t, text) {
		m, err := ParseModel(data, Environment{})
		require.NoError(t, err, form)
		m.members = nil
		assert.Equal(t, Model{Spec: runtimes.Spec{
			Name: "café", Version: "2", Device: "cuda:0", DType: "fp16", MaxBatchSize: 8, MaxBatchTime: 250 * time.Millisecond,
			Inputs: []v2.TensorMetadata{{Name: "x", Datatype: v2.FP32, Shape: []int64{-1, 4}}},
		}}, m, form)
	}
}

func TestAnUnmarkedEncodingIsRefused(t *testing.T) {
	for _, to := range []encoding.Encoding{unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), charmap.Windows1252} {
		data, err := to.NewEncoder().Bytes([]byte(`{"name": "café", "token": "a"}`))
		require.NoError(t, err)
		_, modelErr := ParseModel(data, Environment{})
		_, tritonErr := ParseTriton(data)
		_, labelsErr := Labels(data)
		_, _, secretsErr := WithoutSecrets(data)
		for _, err := range []error{modelErr, tritonErr, labelsErr, secretsErr} {
			assert.ErrorContains(t, err, "line 1 is not UTF-8")
		}
	}
}

func TestBadModelSettings(t *testing.T) {
	for text, want := range map[string]string{
		`[]`:                                               "must hold one JSON object",
		`{"max_batch_size": -1}`:                           "max_batch_size is -1, but must be a whole number from 0",
		`{"max_batch_size": 1.5}`:                          "max_batch_size is 1.5",
		`{"max_batch_time": "NaN"}`:                        `max_batch_time is "NaN"`,
		`{"max_batch_time": "0,5"}`:                        `max_batch_time is "0,5"`,
		`{"name": ["a"]}`:                                  `name is ["a"], but must be one string`,
		`{"parameters": {"extra": 3}}`:                     "parameters.extra is 3, but must be one object",
		`{"inputs": [{"datatype": "X"}]}`:                  `inputs[0].name is ""`,
		`{"inputs": [{"name": "x", "datatype": "float"}]}`: `inputs[0].datatype is "float"`,
		`{"parameters": {"version": 1.10}}`:                `parameters.version is 1.1, but must be in quotes`,
	} {
		_, err := ParseModel([]byte(text), Environment{})
		assert.ErrorContains(t, err, want, text)
	}
}

func TestEnvironment(t *testing.T) {
	read := func(env map[string]string) (Environment, error) {
		return ReadEnvironment(func(key string) string { return env[key] })
	}
	env, err := read(map[string]string{
		"MLSERVER_MODEL_INPUTS":             `[{"name": "x", "datatype": "BYTES", "shape": [1]}]`,
		"MLSERVER_MODEL_EXTRA":              `{"a": "variable", "b": "variable"}`,
		"MLSERVER_MODEL_HUGGINGFACE_TASK":   "fill-mask",
		"MLSERVER_MODEL_HUGGINGFACE_DEVICE": "-1",
		"PREDICTIVE_UNIT_PARAMETERS":        `[{"name": "c", "value": "0.5", "type": "FLOAT"}]`,
	})
	require.NoError(t, err)
	m, err := ParseModel([]byte(`{"parameters": {"extra": {"b": "file", "c": "file"}}}`), env)
	require.NoError(t, err)
	assert.Equal(t, v2.Parameters{"a": "variable", "b": "file", "c": 0.5}, m.Extra)
	assert.Equal(t, []string{"fill-mask", "cpu", "x"}, []string{m.Task, m.Device, m.Inputs[0].Name})
	assert.Equal(t, "variable", env.Model().Extra["b"], "one model's file leaked into the defaults")

	for key, value := range map[string]string{
		"MLSERVER_MODEL_EXTRA":       "{",
		"PREDICTIVE_UNIT_PARAMETERS": `[{"name": "c", "value": "x", "type": "INT"}]`,
	} {
		_, err = read(map[string]string{key: value})
		assert.ErrorContains(t, err, key)
	}
}

func TestTritonConfig(t *testing.T) {
	forms := savedAs(t, string(readTestdata(t, "config.pbtxt")))
	forms["as protobuf rewrites it"] = readTestdata(t, "canonical.pbtxt")
	for form, data := range forms {
		config, err := ParseTriton(data)
		require.NoError(t, err, form)
		assert.Equal(t, "tickets", config.Name, form)
		assert.Equal(t, map[string]string{"score": "labels.txt"}, config.LabelFiles, form)
		assert.Equal(t, []int64{1, 3}, config.Versions([]int64{1, 2, 3}), form)
		extra := v2.Parameters{"threads": "2", "generation": `{"top_k": 5}`}
		assert.Equal(t, Model{
			Runtime: "onnx", RuntimeSetting: `platform "onnxruntime_onnx"`,
			Spec: runtimes.Spec{
				Device: "cuda:1", Extra: extra, MaxBatchSize: 32, BatchByRows: true, MaxBatchTime: 500 * time.Microsecond,
				DeviceSetting: "instance_group", ExactInputs: true, ExactOutputs: true,
				Inputs: []v2.TensorMetadata{
					{Name: "input_ids", Datatype: v2.Int64, Shape: []int64{-1, -1}},
					{Name: `café é "#1"`, Datatype: v2.Bytes, Shape: []int64{-1, 2, 3}, Optional: true},
				},
				Outputs: []v2.TensorMetadata{{Name: "score", Datatype: v2.FP32, Shape: []int64{-1}}},
			},
			InputReshapes:  map[string]Reshape{},
			OutputReshapes: map[string]Reshape{"score": {Wire: []int64{-1, 1}, Graph: []int64{-1}}},
			tritonExtra:    extra,
			Ignored:        []string{"instance_group[0].gpus [2]", "instance_group[1].kind", "model_warmup", "optimization"},
		}, config.Over(Model{}), form)
	}
}

func TestBadTritonConfig(t *testing.T) {
	for text, want := range map[string]string{
		"name: \"a\nb\"":                    "line 1, column 9: expected a closing quote",
		"input [\n  {}\n  {}\n]":            "line 3, column 3: expected ',' or ']', found '{'",
		"input {\n":                         "line 2, column 1: expected a field name or '}', found the end of the file",
		"name: “a”":                         "line 1, column 7: expected a value, found '“'",
		"name = \"a\"":                      "expected ':' after name",
		`name: "C:\model"`:                  "expected an escape",
		"}":                                 "expected a field name",
		strings.Repeat("a{", 100_000):       "levels of nesting",
		strings.Repeat("a{}", maxFileBytes): "over 1 MiB",
		"version_policy { specific { versions: [" + strings.Repeat("1,", 1001) + "] } }": "a list of at most 1000",
		"max_batch_size:1 max_batch_size:2":                                              `max_batch_size is ["1","2"]`,
		"instance_group { kind: GPU }":                                                   `instance_group[0].kind is "GPU"`,
		`input { name: "x" data_type: TYPE_FP32 dims: [4] reshape { shape: [3] } }`:      "input[0].reshape is [3]",
	} {
		_, err := ParseTriton([]byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestServerSettingsThatStopTheStart(t *testing.T) {
	const usual = `{"model_repository_implementation": "mlserver.repository.repository.SchemalessModelRepository"}`
	assert.NoError(t, new(Server).ReadFile([]byte(usual)))
	for text, want := range map[string]string{
		`{"http_prot": 9000}`:                              "http_prot: no such setting (did you mean http_port?)",
		`{"metric_endpoint": "/m"}`:                        "did you mean metrics_endpoint?",
		`{"model_repository_implementation": "mine.Repo"}`: "model_repository_implementation is not supported",
	} {
		assert.ErrorContains(t, new(Server).ReadFile([]byte(text)), want)
	}
}

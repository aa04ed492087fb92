package onnx

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

func listed(name string, datatype v2.Datatype, shape ...int64) []v2.TensorMetadata {
	return []v2.TensorMetadata{{Name: name, Datatype: datatype, Shape: shape}}
}

func asTriton(spec runtimes.Spec, inputs, outputs []v2.TensorMetadata) runtimes.Spec {
	spec.Inputs, spec.Outputs, spec.ExactInputs, spec.ExactOutputs = inputs, outputs, inputs != nil, outputs != nil
	return spec
}

func refusal(t *testing.T, m runtimes.Model, req *v2.InferRequest) error {
	t.Helper()
	_, err := m.Infer(t.Context(), req)
	assert.Equal(t, v2.Invalid, v2.KindOf(err))
	return err
}

func TestTritonsDimsNarrowTheGraphs(t *testing.T) {
	matrix := func(width int) v2.Tensor {
		return v2.NewTensor("INPUT0", []int64{1, int64(width)}, make([]float32, width))
	}
	inputs, outputs := listed("INPUT0", v2.FP32, -1, 3), listed("OUTPUT0", v2.FP32, -1, 3)
	m := load(t, asTriton(example("echo-fp32"), inputs, outputs))
	assert.Equal(t, []any{inputs, outputs, 0}, []any{m.Info().Inputs, m.Info().Outputs, m.Info().MaxBatchSize})
	assert.Equal(t, []int64{1, 3}, infer(t, m, matrix(3))[0].Shape)
	assert.ErrorContains(t, refusal(t, m, request(matrix(4))), "does not fit [-1 3]")

	m = load(t, asTriton(example("echo-fp32"), nil, outputs))
	assert.ErrorContains(t, refusal(t, m, request(matrix(4))), "has shape [1 4], but the model's settings give it [-1 3]")

	described := example("echo-fp32")
	described.Inputs = inputs
	assert.Equal(t, []int64{1, 4}, infer(t, load(t, described), matrix(4))[0].Shape, "MLServer enforces no shape")
}

func TestOnlyTheOutputsThatTritonListsAreServed(t *testing.T) {
	m := load(t, asTriton(fixture("lookup"), nil, listed("negated", v2.Int64, -1)))
	req := request(vector[int64]("index", 2))
	assert.Equal(t, []v2.Tensor{vector[int64]("negated", -2)}, infer(t, m, req.Inputs...))
	req.Outputs = []v2.RequestedOutput{{Name: "value"}}
	assert.ErrorContains(t, refusal(t, m, req), `unknown output "value"`)
}

func TestDimsOfOneStandForNone(t *testing.T) {
	column := v2.NewTensor("index", []int64{2, 1}, []int64{2, 1})
	assert.Equal(t, vector[float32]("value", 30, 20), infer(t, load(t, fixture("lookup")), column)[0])

	assert.Equal(t, []int64{-1, 1}, load(t, inBatchesOf(2, fixture("lookup"))).Info().Inputs[0].Shape)

	m := load(t, inBatchesOf(2, asTriton(fixture("lookup"), listed("index", v2.Int64, -1, 1), listed("value", v2.FP32, -1, 1))))
	for _, got := range inferTogether(t, m, request(column), request(vector[int64]("index", 2, 1))) {
		require.NoError(t, got.err)
		assert.Equal(t, []v2.Tensor{v2.NewTensor("value", []int64{2, 1}, []float32{30, 20})}, got.Outputs)
	}

	m = load(t, asTriton(example("echo-scalar"), listed("INPUT0", v2.Int64, 1), listed("OUTPUT0", v2.Int64, 1)))
	assert.Equal(t, vector[int64]("OUTPUT0", 7), infer(t, m, vector[int64]("INPUT0", 7))[0])
}

func TestTritonsTensorsMustAgreeWithTheGraph(t *testing.T) {
	for want, inputs := range map[string][]v2.TensorMetadata{
		`lists the input "x", but the graph has only ["X"]`: listed("x", v2.FP32, -1, 4),
		"the data_type FP64, but the graph has FP32":        listed("X", v2.FP64, -1, 4),
		"the shape [-1 5] (its dims":                        listed("X", v2.FP32, -1, 5),
		"the shape [4] (its dims":                           listed("X", v2.FP32, 4),
		"the shape [-1 -1 4] (its dims":                     listed("X", v2.FP32, -1, -1, 4),
	} {
		assert.ErrorContains(t, loadError(t, asTriton(example("iris"), inputs, nil)), want)
	}
}

func TestPredictIsTheFirstOutputUnderMLServersRuntime(t *testing.T) {
	req := request(vector[int64]("index", 1))
	req.Outputs = []v2.RequestedOutput{{Name: "predict"}, {Name: "negated"}, {Name: "value"}}
	spec := fixture("lookup")
	assert.ErrorContains(t, refusal(t, load(t, spec), req), `unknown output "predict"`)

	spec.FirstOutputAlias = "predict"
	for _, got := range inferTogether(t, load(t, inBatchesOf(2, spec)), req, req) {
		require.NoError(t, got.err)
		assert.Equal(t, []v2.Tensor{vector[float32]("predict", 20), vector[int64]("negated", -1), vector[float32]("value", 20)}, got.Outputs)
	}
}

func TestMLServersSessionSettings(t *testing.T) {
	spec := example("iris")
	spec.Extra = v2.Parameters{
		"session_options":        `{"intra_op_num_threads": 2, "enable_mem_pattern": 0}`,
		"session_config_entries": `{"session.set_denormal_as_zero": "1", "session.disable_cpu_ep_fallback": "1"}`,
	}
	_, log := loadLogged(t, spec)
	assert.Contains(t, log.String(), "setting=session_options.enable_mem_pattern")
	s, err := readSettings(spec.Extra)
	require.NoError(t, err)
	assert.Equal(t, 2, s.sessionThreads)

	spec.Extra = v2.Parameters{"session_config_entries": `{"ep.context_file_path": "a"}`}
	assert.ErrorContains(t, loadError(t, spec), `must not have "ep.context_file_path"`)
}

func TestContentTypeOfAMisspeltInputFailsTheLoad(t *testing.T) {
	spec := example("echo-bytes")
	spec.Inputs = []v2.TensorMetadata{{Name: "input0", Parameters: v2.Parameters{"content_type": "base64"}}}
	assert.ErrorContains(t, loadError(t, spec), `did you mean "INPUT0"?`)
}

func TestMLflowsSignatureNamesTheColumns(t *testing.T) {
	dir, pulled := t.TempDir(), filepath.Join(t.TempDir(), "pulled")
	require.NoError(t, os.CopyFS(dir, os.DirFS("../../examples/models/echo-fp32")))
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/mlflow")))
	require.NoError(t, New(orttest.Host(t)).(runtimes.Preparer).Prepare(t.Context(), inFolder(dir), pulled))

	req, want := request(vector[int64]("id", 99)), make([]float32, 20)
	for i := range want {
		want[i] = float32(i)
		req.Inputs = append(req.Inputs, vector(fmt.Sprint("f", 19-i), float64(19-i)))
	}
	req.Parameters = v2.Parameters{"content_type": "pd"}
	for _, folder := range []string{dir, pulled} {
		reply, err := load(t, inFolder(folder)).Infer(t.Context(), req)
		require.NoError(t, err)
		assert.Equal(t, want, valuesOf[float32](t, reply.Outputs[0]))
		assert.Equal(t, "id", reply.Parameters["ignored_parameters"])
	}

	require.NoError(t, os.WriteFile(filepath.Join(dir, mlmodelFile), []byte("signature:\n  inputs: '[{\"type"), 0o666))
	assert.ErrorContains(t, loadError(t, inFolder(dir)), "MLmodel, which names the model's columns, cannot be read")
}

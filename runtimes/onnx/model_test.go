package onnx

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// answers are those of Python's onnxruntime, from testdata/make.py.
type answers struct {
	Iris struct {
		Inputs, Probabilities []float32
		Labels                []int64
	}
	Tickets struct {
		Inputs, Labels, Classes []string
		Probabilities           []float32
	}
	MultiOutput struct {
		Inputs        []float32
		Labels        []int64
		Probabilities [][]float32
	}
}

func readAnswers(t testing.TB) (a answers) {
	data, err := os.ReadFile("testdata/answers.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &a))
	return a
}

func TestForestMatchesPython(t *testing.T) {
	want := readAnswers(t).Iris
	var requests []*v2.InferRequest
	for row := 0; row < 150; row += 3 {
		requests = append(requests, request(v2.NewTensor("X", []int64{3, 4}, want.Inputs[4*row:][:12])))
	}
	batched := example("iris")
	batched.MaxBatchSize, batched.MaxBatchTime = 10, time.Hour
	for runs, spec := range map[uint64]runtimes.Spec{50: example("iris"), 5: batched} {
		m := load(t, spec)
		for i, got := range inferTogether(t, m, requests...) {
			require.NoError(t, got.err)
			assert.Equal(t, want.Labels[3*i:][:3], valuesOf[int64](t, got.Outputs[0]))
			assert.Equal(t, []int64{3, 3}, got.Outputs[1].Shape)
			// The order of a forest's sums depends on its rows and threads.
			assert.InDeltaSlice(t, want.Probabilities[9*i:][:9], valuesOf[float32](t, got.Outputs[1]), 1e-6)
			assert.Equal(t, v2.Parameters{"classes": "[0,1,2]"}, got.Outputs[1].Parameters)
		}
		counts := countsOf(m)
		assert.Equal(t, []uint64{runs, 150, 50}, []uint64{counts.Executions, counts.Rows, counts.Compute.Count})
	}
}

func TestTextClassifierMatchesPython(t *testing.T) {
	want := readAnswers(t).Tickets
	outputs := infer(t, load(t, example("tickets")), v2.NewBytesTensor("text", []int64{4}, want.Inputs))
	assert.Equal(t, want.Labels, stringsOf(t, outputs[0]))
	assert.InDeltaSlice(t, want.Probabilities, valuesOf[float32](t, outputs[1]), 1e-6)
	assert.Equal(t, `["`+strings.Join(want.Classes, `","`)+`"]`, outputs[1].Parameters["classes"])
}

// perf_analyzer would take the one dimension for the batch's, and find no shape left to send.
func TestUnbatchedModelWithAVectorInputReportsNoBatchSize(t *testing.T) {
	info := load(t, fixture("lookup")).Info()
	assert.Equal(t, []int64{-1}, info.Inputs[0].Shape)
	assert.Zero(t, info.MaxBatchSize)
}

func TestMetadataComesFromTheGraph(t *testing.T) {
	graph, err := os.Stat("../../examples/models/iris/model.onnx")
	require.NoError(t, err)
	assert.Equal(t, runtimes.Info{
		Platform:     "onnxruntime_onnx",
		Device:       "cpu",
		WeightBytes:  graph.Size(),
		MaxBatchSize: math.MaxInt32, RunsAlone: true,
		Inputs: []v2.TensorMetadata{{Name: "X", Datatype: v2.FP32, Shape: []int64{-1, 4}}},
		Outputs: []v2.TensorMetadata{
			{Name: "output_label", Datatype: v2.Int64, Shape: []int64{-1}},
			{Name: "output_probability", Datatype: v2.FP32, Shape: []int64{-1, 3}, Parameters: v2.Parameters{"classes": "[0,1,2]"}},
		},
	}, load(t, example("iris")).Info())
}

func TestClassesFollowTheColumns(t *testing.T) {
	m := load(t, fixture("unsorted-classes"))
	req := request(v2.NewTensor("x", []int64{1, 3}, []float32{0.25, 0.625, 0.125}))
	output := infer(t, m, req.Inputs...)[0]
	assert.Equal(t, []float32{0.25, 0.625, 0.125}, valuesOf[float32](t, output))
	assert.Equal(t, `["z","a,b","m"]`, output.Parameters["classes"])

	req.Outputs = []v2.RequestedOutput{{Name: "p", Parameters: v2.Parameters{"classification": int64(2)}}}
	reply, err := m.Infer(t.Context(), req)
	require.NoError(t, err)
	assert.Equal(t, []string{"0.625000:1:a,b", "0.250000:0:z"}, stringsOf(t, reply.Outputs[0]))
}

func TestEveryDatatypeKeepsItsBits(t *testing.T) {
	for _, datatype := range []v2.Datatype{
		v2.Bool, v2.Uint8, v2.Uint16, v2.Uint32, v2.Uint64, v2.Int8, v2.Int16, v2.Int32, v2.Int64,
		v2.FP16, v2.BF16, v2.FP32, v2.FP64, v2.Bytes,
	} {
		t.Run(string(datatype), func(t *testing.T) {
			m := load(t, example("echo-"+strings.ToLower(string(datatype))))
			// Binary tensors follow JSON of any length, so they can be misaligned.
			data := make([]byte, 1+4*datatype.Size())[1:]
			for i := range data {
				data[i] = byte(255 - i)
			}
			switch datatype {
			case v2.Bool:
				data = []byte{1, 0, 0, 1}
			case v2.Bytes:
				data = v2.NewBytesTensor("", nil, []string{"a\x00b", "", "\xff\x00", strings.Repeat("日本", 50)}).Data
			}
			output := infer(t, m, v2.Tensor{Name: "INPUT0", Datatype: datatype, Shape: []int64{-1, 2}, Data: data})[0]
			assert.Equal(t, v2.Tensor{Name: "OUTPUT0", Datatype: datatype, Shape: []int64{2, 2}, Data: data}, output)

			output = infer(t, m, v2.Tensor{Name: "INPUT0", Datatype: datatype, Shape: []int64{0, 3}})[0]
			assert.Equal(t, v2.Tensor{Name: "OUTPUT0", Datatype: datatype, Shape: []int64{0, 3}}, output)
		})
	}
}

func TestScalar(t *testing.T) {
	m := load(t, example("echo-scalar"))
	assert.Equal(t, []int64{}, m.Info().Inputs[0].Shape)
	output := infer(t, m, v2.NewTensor("INPUT0", nil, []int64{math.MinInt64}))[0]
	assert.Equal(t, v2.NewTensor("OUTPUT0", []int64{}, []int64{math.MinInt64}), output)
}

func TestOptionalInputsAndOutputs(t *testing.T) {
	m := load(t, fixture("defaults"))
	inputs := m.Info().Inputs
	assert.Equal(t, []bool{false, true, true}, []bool{inputs[0].Optional, inputs[1].Optional, inputs[2].Optional})

	x := vector[float32]("x", 1, 2)
	assert.Equal(t, []v2.Tensor{vector[float32]("y", 2, 4)}, infer(t, m, x))
	assert.Equal(t, []v2.Tensor{vector[float32]("y", 3, 6)}, infer(t, m, v2.NewTensor("scale", nil, []float32{3}), x))
	assert.Equal(t, []v2.Tensor{vector[float32]("y", 12, 24), vector[float32]("same", 10, 20)},
		infer(t, m, x, vector[float32]("shift", 10, 20)))
}

func TestSequenceIsStacked(t *testing.T) {
	m := load(t, fixture("sequence"))
	assert.Equal(t, []int64{-1, -1}, m.Info().Outputs[0].Shape)
	assert.Equal(t, v2.NewTensor("both", []int64{2, 3}, []float32{1, 2, 3, -1, -2, -3}), infer(t, m, vector[float32]("x", 1, 2, 3))[0])
}

func TestTargetsWithUnequalClassesMatchScikitLearn(t *testing.T) {
	want := readAnswers(t).MultiOutput
	m := load(t, inBatchesOf(2, fixture("multi-output")))
	all := request(v2.NewTensor("X", []int64{3, 4}, want.Inputs))
	byName := request(all.Inputs...)
	byName.Outputs = []v2.RequestedOutput{{Name: "label"}, {Name: "probabilities"}}
	for _, got := range inferTogether(t, m, all, byName) {
		require.NoError(t, got.err)
		require.Len(t, got.Outputs, 3)
		assert.Equal(t, want.Labels, valuesOf[int64](t, got.Outputs[0]))
		for i, name := range []string{"probabilities.0", "probabilities.1"} {
			assert.Equal(t, v2.TensorMetadata{Name: name, Datatype: v2.FP32, Shape: []int64{-1, int64(2 + i)}}, m.Info().Outputs[1+i])
			assert.Equal(t, name, got.Outputs[1+i].Name)
			assert.InDeltaSlice(t, want.Probabilities[i], valuesOf[float32](t, got.Outputs[1+i]), 1e-5)
		}
	}
}

func TestGraphWithAnInputPerColumn(t *testing.T) {
	outputs := infer(t, load(t, fixture("columns")), v2.NewBytesTensor("city", []int64{2}, []string{"Oslo", "Lima"}),
		vector[float32]("age", 30, 40), v2.NewTensor("visits", []int64{2, 1}, []int64{1, 2}))
	assert.Equal(t, []float32{31, 42}, valuesOf[float32](t, outputs[0]))
	assert.Equal(t, []string{"Oslo", "Lima"}, stringsOf(t, outputs[1]))
}

func TestSettingsOrderATable(t *testing.T) {
	spec := example("echo-fp32")
	spec.ContentType, spec.Inputs = "pd", []v2.TensorMetadata{{Name: "height"}, {Name: "age"}}
	output := infer(t, load(t, spec), vector[int64]("age", 30, 40), vector("height", 1.5, 1.75))[0]
	assert.Equal(t, []float32{1.5, 30, 1.75, 40}, valuesOf[float32](t, output))
}

func TestTextModelLoadsWithoutItsDefaultLocale(t *testing.T) {
	output := infer(t, load(t, fixture("lower")), v2.NewBytesTensor("x", []int64{1}, []string{"ÉCOLE Ω"}))[0]
	assert.Equal(t, []string{"école ω"}, stringsOf(t, output))
}

func TestNamedDimensionsMustAgree(t *testing.T) {
	req := request(v2.NewTensor("a", []int64{1, 2}, []float32{1, 2}), v2.NewTensor("b", []int64{1, 1}, []float32{10}))
	spec := fixture("add")
	_, err := load(t, spec).Infer(t.Context(), req)
	assert.Equal(t, v2.Invalid, v2.KindOf(err))
	require.ErrorContains(t, err, `dimension "width" is 2 in input "a" but 1 in input "b"`)

	spec.Extra = v2.Parameters{"match_dimensions": "false"}
	assert.Equal(t, []float32{11, 12}, valuesOf[float32](t, infer(t, load(t, spec), req.Inputs...)[0]))
}

func TestNativeFailures(t *testing.T) {
	_, err := load(t, fixture("lookup")).Infer(t.Context(), request(vector[int64]("index", 7)))
	assert.Equal(t, v2.Invalid, v2.KindOf(err))
	require.ErrorContains(t, err, "Gather node")
	require.ErrorContains(t, err, "idx=7")

	_, err = load(t, fixture("fill")).Infer(t.Context(), request(vector[int64]("size", 1<<50)))
	assert.Equal(t, v2.TooLarge, v2.KindOf(err), err)

	err = blame(errors.New("/src/cuda_call.cc:129 void onnxruntime::CudaCall(int) [with T = int] CUDA failure 700: an illegal memory access"))
	assert.Equal(t, v2.Internal, v2.KindOf(err))
	assert.EqualError(t, err, "the GPU failed: CUDA failure 700: an illegal memory access")
}

func TestIntegerDivisionHarmsNoOtherCall(t *testing.T) {
	divide := func(a, b int64) *v2.InferRequest { return request(vector("a", a), vector("b", b)) }
	for name, spec := range map[string]runtimes.Spec{"alone": fixture("divide"), "batched": inBatchesOf(3, fixture("divide"))} {
		t.Run(name, func(t *testing.T) {
			outcomes := inferTogether(t, load(t, spec), divide(math.MinInt64, -1), divide(math.MinInt64, 0), divide(7<<32, 2))
			require.ErrorContains(t, outcomes[1].err, "by zero")
			assert.Equal(t, v2.Invalid, v2.KindOf(outcomes[1].err))
			// NumPy's answers, which wrap round as sums and products do.
			for i, want := range map[int][4]int64{0: {math.MinInt64, 0, math.MinInt32, 0}, 2: {7 << 31, 0, 3, 1}} {
				require.NoError(t, outcomes[i].err)
				got := outcomes[i].Outputs
				assert.Equal(t, want, [4]int64{
					valuesOf[int64](t, got[0])[0], valuesOf[int64](t, got[1])[0],
					int64(valuesOf[int32](t, got[2])[0]), int64(valuesOf[int32](t, got[3])[0]),
				})
			}
		})
	}
}

func TestDivisionWrapsOnThePoolsThreadsToo(t *testing.T) {
	spec := fixture("divide")
	spec.Extra = v2.Parameters{"threads": int64(2)}
	lowest := slices.Repeat([]int64{math.MinInt64, 0, 0, 0, 0, 0, 0, 0, 0, 0}, 20_000)
	outputs := infer(t, load(t, spec), vector("a", lowest...), vector("b", slices.Repeat([]int64{-1}, len(lowest))...))
	assert.Equal(t, lowest, valuesOf[int64](t, outputs[0]))
}

func TestCancelledCallStopsItsRun(t *testing.T) {
	m := load(t, fixture("loop"))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := m.Infer(ctx, request(v2.NewTensor("turns", nil, []int64{math.MaxInt64})))
	assert.Equal(t, v2.TimedOut, v2.KindOf(err))
	assert.Equal(t, []float32{1}, valuesOf[float32](t, infer(t, m, v2.NewTensor("turns", nil, []int64{1}))[0]))
}

func BenchmarkForest(b *testing.B) {
	m := load(b, example("iris"))
	req := request(v2.NewTensor("X", []int64{1, 4}, []float32{5.1, 3.5, 1.4, 0.2}))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := m.Infer(b.Context(), req); err != nil {
			b.Fatal(err)
		}
	}
}

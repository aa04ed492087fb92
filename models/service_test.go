package models

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

var twoVersions = files{"m/config.pbtxt": "version_policy { all {} }", "m/9/model.onnx": "nine", "m/10/model.onnx": "ten"}

func (h *harness) stream(req *v2.InferRequest) (parts []*v2.InferResponse) {
	require.NoError(h.t, h.InferStream(h.t.Context(), req, func(part *v2.InferResponse) error {
		parts = append(parts, part)
		return nil
	}))
	return parts
}

func TestRepliesCarryNameVersionAndID(t *testing.T) {
	h := newHarness(t, twoVersions)
	h.write(files{"g/config.json": "g"})
	resp, err := h.started().Infer(t.Context(), &v2.InferRequest{ModelName: "m", ID: "mine"})
	require.NoError(t, err)
	assert.Equal(t, []string{"m", "10", "mine"}, []string{resp.ModelName, resp.ModelVersion, resp.ID})

	single := h.stream(&v2.InferRequest{ModelName: "m", ModelVersion: "9"})
	require.Len(t, single, 1)
	assert.Equal(t, "9", single[0].ModelVersion)
	parts := h.stream(&v2.InferRequest{ModelName: "g"})
	require.Len(t, parts, 3)
	assert.NotEmpty(t, parts[0].ID)
	assert.Equal(t, parts[0].ID, parts[2].ID)
	assert.NotEqual(t, single[0].ID, parts[0].ID)

	gone := errors.New("the reader left")
	assert.Equal(t, gone, h.InferStream(t.Context(), &v2.InferRequest{ModelName: "g"}, func(*v2.InferResponse) error { return gone }))
}

func TestNotFoundHelps(t *testing.T) {
	h := newHarness(t, twoVersions)
	h.write(files{"plain.onnx": "a"})
	h.started()
	for model, want := range map[string]string{
		"n":       `model "n" not found; this server has m, plain`,
		"m/3":     `model "m" version "3" not found; its versions are 9, 10`,
		"plain/2": "leave the version out",
	} {
		_, err := h.ask(model)
		requireKind(t, v2.NotFound, err, want)
	}
	_, err := h.ask(strings.Repeat("x", 1<<20))
	assert.Less(t, len(err.Error()), 200)
	requireKind(t, v2.NotFound, h.unloadNow("n"))
}

func TestTheInterceptorSeesCallsThatGetNoModel(t *testing.T) {
	h := newHarness(t, files{"m/model.onnx": "a"})
	var seen []error
	h.options.Intercept = func(ctx context.Context, call *Call, run func(context.Context) error) error {
		assert.Nil(t, call.Model)
		seen = append(seen, run(ctx))
		return seen[len(seen)-1]
	}
	_, unknown := h.started().ask("n")
	requireKind(t, v2.NotFound, unknown)
	_, _, notText := h.Acquire(t.Context(), "m", nil)
	requireKind(t, v2.Invalid, notText, "takes tensors, not text")
	assert.Equal(t, []error{unknown, notText}, seen)
	require.NoError(t, h.unloadNow("m"), "this waits for every lease")
}

func TestAPanicFailsOneCall(t *testing.T) {
	h := newHarness(t, files{"m/config.json": "a"}).started()
	req := &v2.InferRequest{ModelName: "m", Parameters: v2.Parameters{"do": "panic"}}
	_, err := h.Infer(t.Context(), req)
	requireKind(t, v2.Internal, err)
	assert.NotContains(t, err.Error(), "secret state")
	assert.Contains(t, h.logged(), "secret state")
	requireKind(t, v2.Internal, h.InferStream(t.Context(), req, nil))
	assert.Equal(t, "a", h.answer("m"))
}

func TestMetadataConfigAndReshape(t *testing.T) {
	h := newHarness(t, files{"m/1/model.onnx": "a", "m/config.pbtxt": `
		max_batch_size: 8
		input { name: "x" data_type: TYPE_INT32 dims: [2, 2] reshape { shape: [4] } }
		output { name: "x" data_type: TYPE_INT32 dims: [4, 1] reshape { shape: [4] } }
		instance_group { kind: KIND_GPU gpus: [1] }
		dynamic_batching { max_queue_delay_microseconds: 2000 }`}).started()
	config, err := h.ModelConfig(t.Context(), "m", "")
	require.NoError(t, err)
	assert.Equal(t, &v2.ModelConfig{
		ModelMetadata: v2.ModelMetadata{
			Name: "m", Versions: []string{"1"}, Platform: "fake",
			Inputs:  []v2.TensorMetadata{{Name: "x", Datatype: v2.Int32, Shape: []int64{-1, 2, 2}}},
			Outputs: []v2.TensorMetadata{{Name: "x", Datatype: v2.Int32, Shape: []int64{-1, 4, 1}}},
		},
		Backend: "onnxruntime", MaxBatchSize: 8, MaxQueueDelay: 2 * time.Millisecond, OnGPU: true,
	}, config)

	req := &v2.InferRequest{ModelName: "m", Inputs: []v2.Tensor{v2.NewTensor("x", []int64{3, 2, 2}, make([]int32, 12))}}
	resp, err := h.Infer(t.Context(), req)
	require.NoError(t, err)
	assert.Equal(t, []int64{3, 4, 1}, resp.Outputs[1].Shape)
	assert.Equal(t, []int64{3, 2, 2}, req.Inputs[0].Shape, "the caller's request was changed")
	req.Inputs[0].Shape = []int64{3, 4}
	_, err = h.Infer(t.Context(), req)
	requireKind(t, v2.Invalid, err, "the model takes [-1 2 2]")
}

func TestStatisticsSurviveASwap(t *testing.T) {
	h := newHarness(t, files{"g/config.json": "a", "m/config.pbtxt": "max_batch_size: 8", "m/1/model.onnx": "b"}).started()
	h.stream(&v2.InferRequest{ModelName: "g"})
	h.write(files{"g/config.json": "new"})
	require.NoError(t, h.load("g"))
	h.stream(&v2.InferRequest{ModelName: "g"})
	h.stream(&v2.InferRequest{ModelName: "m", Inputs: []v2.Tensor{v2.NewTensor("x", []int64{5}, make([]int32, 5))}})
	_, err := h.Infer(t.Context(), &v2.InferRequest{ModelName: "m", Parameters: v2.Parameters{"do": "fail"}})
	requireKind(t, v2.Invalid, err)

	all, err := h.ModelStatistics(t.Context(), "", "")
	require.NoError(t, err)
	require.Len(t, all, 2)
	counts := func(s v2.ModelStatistics) []uint64 {
		return []uint64{s.Success.Count, s.Fail.Count, s.InferenceCount, s.ExecutionCount}
	}
	assert.Equal(t, []uint64{2, 0, 2, 6}, counts(all[0]))
	assert.Equal(t, []uint64{1, 1, 5, 1}, counts(all[1]))
	assert.False(t, all[1].LastInference.IsZero())
	one, err := h.ModelStatistics(t.Context(), "m", "1")
	require.NoError(t, err)
	assert.Equal(t, all[1:], one)
	_, err = h.ModelStatistics(t.Context(), "m", "2")
	requireKind(t, v2.NotFound, err)
}

func TestALeaseAllocatesNothing(t *testing.T) {
	h := newHarness(t, twoVersions).started()
	name := strings.Clone("m")
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		in, _ := h.registry.Lease(name, "9")
		in.Release()
	}))
}

func BenchmarkLease(b *testing.B) {
	h := newHarness(b, twoVersions).started()
	for b.Loop() {
		in, _ := h.registry.Lease("m", "")
		in.Release()
	}
}

func BenchmarkUnchangedLoadAmong100(b *testing.B) {
	h := newHarness(b, nil)
	for i := range 100 {
		h.write(files{fmt.Sprintf("m%d/1/model.onnx", i): "a", fmt.Sprintf("m%d/1/model-settings.json", i): "{}"})
	}
	h.started()
	for b.Loop() {
		require.NoError(b, h.load("m7"))
	}
}

func TestAnUnversionedModelHasStatisticsAsVersionOne(t *testing.T) {
	h := newHarness(t, files{"m.onnx": "a"}).sources("m.onnx").started()
	h.answer("m/1")
	statistics, err := h.ModelStatistics(t.Context(), "m", "1")
	require.NoError(t, err)
	require.Len(t, statistics, 1)
	assert.EqualValues(t, 1, statistics[0].InferenceCount)
}

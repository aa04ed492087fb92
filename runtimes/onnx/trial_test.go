package onnx

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

// variedCalls have 3 or 6 rows, and some have values far larger than a trial's.
func variedCalls() (requests []*v2.InferRequest) {
	random := rand.New(rand.NewPCG(3, 4))
	for call := range 8 {
		values := make([]float32, 12*(1+call%2))
		for i := range values {
			values[i] = 1000*float32(call%3)/4 + float32(random.IntN(200))
		}
		requests = append(requests, request(v2.NewTensor("x", []int64{-1, 4}, values)))
	}
	return requests
}

// assertLoneAnswers returns how many runs the calls took.
func assertLoneAnswers(t *testing.T, name string, requests []*v2.InferRequest) (runs uint64, log string) {
	t.Helper()
	plain := load(t, fixture(name))
	batched, logged := loadLogged(t, inBatchesOf(len(requests), fixture(name)))
	for i, got := range inferTogether(t, batched, requests...) {
		require.NoError(t, got.err)
		assert.Equal(t, infer(t, plain, requests[i].Inputs...), got.Outputs)
	}
	return countsOf(batched).Executions, logged.String()
}

func TestGraphWhoseRowsMeetRunsUnbatched(t *testing.T) {
	reasons := map[string]string{
		"softmax-of-rows":     "Softmax .* works across the rows",
		"mean-of-rows":        "ReduceMean .* works across the rows",
		"only-large-values":   "ReduceMax .* works across the rows",
		"running-sum":         "CumSum .* works across the rows",
		"transposed":          "Softmax .* works across the rows",
		"attention-over-rows": "MatMul .* pairs each row with the others",
		"folded":              "Reshape .* works across the rows",
		"shuffled":            "Reshape .* works across the rows|does not lead with one row for each",
		"reversed":            "Slice .* works across the rows",
		"row-by-value":        "Gather .* works across the rows",
		"row-count":           "Cast .* depends on how many rows there are",
		"row-number":          "depends on a row's place in the batch",
		"non-zero":            "NonZero .* gives a shape that depends on the rows' values",
		"unique":              "Unique .* gives a shape that depends on the rows' values",
		"requantized":         "DynamicQuantizeLinear .* takes its scale from the whole batch",
		"squeezed":            "Squeeze .* depends on how many rows there are",
		"in-a-branch":         "Softmax .* works across the rows",
		"in-a-loop":           "Softmax .* works across the rows",
		"stop-words":          "StringNormalizer .* gives a shape that depends on the rows' values",
		"pooled-places":       "MaxPool .* is not known to keep the rows apart",
		"imputed-by-place":    "Imputer .* works across the rows",

		"fused-attention-over-rows": "MultiHeadAttention .* works across the rows",
		"fused-product-of-rows":     "FusedMatMul .* works across the rows",

		"padded-tokens": "Cast .* reads tokens that are padded",
	}
	for name, reason := range reasons {
		t.Run(name, func(t *testing.T) {
			runs, log := assertLoneAnswers(t, "mixing/"+name, variedCalls())
			assert.EqualValues(t, 8, runs)
			assert.Regexp(t, "calls run one by one, because .*("+reason+")", log)
		})
	}
	graphs, err := os.ReadDir("testdata/mixing")
	require.NoError(t, err)
	assert.Len(t, graphs, len(reasons))
}

func TestGraphThatKeepsItsRowsApartIsBatched(t *testing.T) {
	for _, name := range []string{"transposed-back", "folded-within", "folded-across", "loop", "fused", "left-out"} {
		runs, log := assertLoneAnswers(t, "apart/"+name, variedCalls())
		assert.EqualValues(t, 1, runs, "%s: %s", name, log)
	}
	for _, name := range []string{"iris", "tickets", "echo-bytes", "echo-bf16"} {
		m, log := loadLogged(t, inBatchesOf(2, example(name)))
		assert.False(t, m.Info().RunsAlone, "%s: %s", name, log)
		assert.True(t, m.(*model).scheduler.tried.Load(), name)
	}
}

func TestFirstBatchIsTheTrialOfAGraphThatRefusesMadeUpValues(t *testing.T) {
	m := load(t, inBatchesOf(2, fixture("apart/picky")))
	s := m.(*model).scheduler
	require.False(t, s.tried.Load())
	call := func(value float32) *v2.InferRequest {
		return request(v2.NewTensor("x", []int64{1, 4}, []float32{value, value, value, value}))
	}
	got := inferTogether(t, m, call(1000), call(0))
	require.NoError(t, got[0].err)
	require.ErrorContains(t, got[1].err, "by zero")
	assert.False(t, s.tried.Load(), "a bad call decides nothing")

	got = inferTogether(t, m, call(1000), call(2000))
	assert.Equal(t, []float32{1001, 2000}, []float32{valuesOf[float32](t, got[0].Outputs[0])[0], valuesOf[float32](t, got[1].Outputs[0])[0]})
	assert.True(t, s.tried.Load() && s.shares())
}

func TestTrialFindsRowsThatMeetOnlyAtLengthOne(t *testing.T) {
	m, log := loadLogged(t, inBatchesOf(2, fixture("squeeze-if-one")))
	assert.True(t, m.Info().RunsAlone)
	assert.Regexp(t, "because in a trial, .* other values in a batch than alone", log.String())
}

func TestTrialMakesUpNoShortLengthOfItsOwn(t *testing.T) {
	m := load(t, inBatchesOf(2, fixture("trimmed-gru")))
	assert.False(t, m.Info().RunsAlone)
	assert.True(t, m.(*model).scheduler.tried.Load())
}

// The graph is passed over here, as if it had hidden what the trial must find.
func TestTrialAloneFindsRowsThatMeet(t *testing.T) {
	for name, reason := range map[string]string{
		"softmax-of-rows": "other values in a batch than alone",
		"mean-of-rows":    "other values in a batch than alone",
		"requantized":     "other values in a batch than alone",
		"non-zero":        "input rows",
	} {
		loaded, log := loadLogged(t, fixture("mixing/"+name))
		m := loaded.(*model)
		m.scheduler.policy.shared = true
		m.tryBatching(t.Context(), nil)
		assert.False(t, m.scheduler.shares(), name)
		assert.Regexp(t, "because in a trial, .*"+reason, log.String())
	}
}

func TestOutputWithoutARowForEachInputEndsBatching(t *testing.T) {
	firstRow := func(_ context.Context, inputs []v2.Tensor, _ []string) ([]v2.Tensor, error) {
		return []v2.Tensor{vector("y", valuesOf[int64](t, inputs[0])[0])}, nil
	}
	log := &strings.Builder{}
	policy := batchPolicy{maxSize: 2, delay: time.Hour, shared: true, inputs: 1, hasRows: true}
	s := newScheduler(firstRow, policy, 1, 2, slog.New(slog.NewTextHandler(log, nil)))
	defer s.drain()
	s.tried.Store(true)
	done := make(chan struct{})
	call := func(value int64) {
		got, err := s.submit(t.Context(), []v2.Tensor{vector("x", value)}, []string{"y"})
		assert.NoError(t, err)
		assert.Equal(t, []v2.Tensor{vector("y", value)}, got)
	}
	go func() { defer close(done); call(5) }()
	call(6)
	<-done
	call(7)
	assert.Contains(t, log.String(), "had shape [1] for 2 input rows")
}

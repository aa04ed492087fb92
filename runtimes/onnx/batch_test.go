package onnx

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// inBatchesOf runs nothing until a batch is full.
func inBatchesOf(size int, spec runtimes.Spec) runtimes.Spec {
	spec.MaxBatchSize, spec.MaxBatchTime = size, time.Hour
	return spec
}

func TestEachCallerGetsItsOwn(t *testing.T) {
	m := load(t, inBatchesOf(3, fixture("lookup")))
	requests := []*v2.InferRequest{
		request(vector[int64]("index", 0)), request(vector[int64]("index", 2, 1)), request(vector[int64]("index", 1, 1, 0)),
	}
	requests[0].Parameters = v2.Parameters{"id": "123"}
	requests[1].Outputs = []v2.RequestedOutput{{Name: "negated"}}
	requests[2].Outputs = []v2.RequestedOutput{{Name: "negated"}, {Name: "value"}}
	assert.Equal(t, []outcome{
		{InferResponse: &v2.InferResponse{
			Parameters: v2.Parameters{"ignored_parameters": "id"},
			Outputs:    []v2.Tensor{vector[float32]("value", 10), vector[int64]("negated", 0)},
		}},
		{InferResponse: &v2.InferResponse{Outputs: []v2.Tensor{vector[int64]("negated", -2, -1)}}},
		{InferResponse: &v2.InferResponse{Outputs: []v2.Tensor{vector[int64]("negated", -1, -1, 0), vector[float32]("value", 20, 20, 10)}}},
	}, inferTogether(t, m, requests...))
	assert.EqualValues(t, 1, countsOf(m).Executions)
}

func TestOnlyLikeShapesShareARun(t *testing.T) {
	m := load(t, inBatchesOf(2, example("echo-bytes")))
	requests := []*v2.InferRequest{
		request(v2.NewBytesTensor("INPUT0", []int64{1, 2}, []string{"a", ""})),
		request(v2.NewBytesTensor("INPUT0", []int64{2, 1}, []string{"bb", "c\x00c"})),
		request(v2.NewBytesTensor("INPUT0", []int64{2, 2}, []string{"d", "eee", "f", "gg"})),
		request(v2.NewBytesTensor("INPUT0", []int64{1, 1}, []string{"h"})),
		request(v2.NewBytesTensor("INPUT0", []int64{0, 1}, []string{})),
	}
	for i, got := range inferTogether(t, m, requests...) {
		require.NoError(t, got.err)
		assert.Equal(t, requests[i].Inputs[0].Shape, got.Outputs[0].Shape)
		assert.Equal(t, stringsOf(t, requests[i].Inputs[0]), stringsOf(t, got.Outputs[0]))
	}
	assert.EqualValues(t, 3, countsOf(m).Executions)
}

func TestBadTensorFailsOnlyItsCaller(t *testing.T) {
	got := inferTogether(t, load(t, inBatchesOf(3, fixture("lookup"))),
		request(vector[int64]("index", 0)), request(vector[int64]("index", 9)), request(vector[int64]("index", 2)))
	require.NoError(t, got[0].err)
	require.NoError(t, got[2].err)
	assert.Equal(t, vector[float32]("value", 10), got[0].Outputs[0])
	assert.Equal(t, v2.Invalid, v2.KindOf(got[1].err))
	assert.Equal(t, vector[float32]("value", 30), got[2].Outputs[0])
}

func TestBatchingThatCannotBeHonouredIsLogged(t *testing.T) {
	noTime, noSize := example("iris"), example("iris")
	noTime.MaxBatchSize, noSize.MaxBatchTime = 8, time.Second
	for want, spec := range map[string]runtimes.Spec{
		"max_batch_size .*no variable first dimension": inBatchesOf(8, example("echo-scalar")),
		"max_batch_size .*is not known":                inBatchesOf(8, fixture("sequence")),
		"max_batch_size .*needs max_batch_time":        noTime,
		"max_batch_time .*needs max_batch_size":        noSize,
	} {
		m, log := loadLogged(t, spec)
		assert.False(t, m.(*model).scheduler.shares())
		assert.Regexp(t, "setting="+want, log.String())
	}
}

func TestQuantizedGraphIsBatchedOnlyOnRequest(t *testing.T) {
	small, large := request(v2.NewTensor("x", []int64{1, 2}, []float32{0, 1})), request(v2.NewTensor("x", []int64{1, 2}, []float32{0, 255}))
	spec := inBatchesOf(2, fixture("quantized"))
	m, log := loadLogged(t, spec)
	assert.Contains(t, log.String(), "batch_quantized")
	assert.Equal(t, []byte{0, 255}, inferTogether(t, m, small, large)[0].Outputs[0].Data)

	spec.Extra = v2.Parameters{"batch_quantized": true}
	assert.Equal(t, []byte{0, 1}, inferTogether(t, load(t, spec), small, large)[0].Outputs[0].Data)
}

// gatedEcho stands in for a session whose runs end when the test says so.
type gatedEcho struct {
	*scheduler
	gate    chan struct{}
	mu      sync.Mutex
	started [][]int64
	stopped int
}

func newGatedEcho(policy batchPolicy, maxQueue int) *gatedEcho {
	e := &gatedEcho{gate: make(chan struct{})}
	policy.inputs, policy.hasRows, policy.shared = 1, true, policy.maxSize > 1
	e.scheduler = newScheduler(e.echo, policy, 1, maxQueue, slog.New(slog.DiscardHandler))
	e.tried.Store(true)
	return e
}

func (e *gatedEcho) echo(ctx context.Context, inputs []v2.Tensor, _ []string) ([]v2.Tensor, error) {
	values, err := v2.Values[int64](inputs[0])
	e.mu.Lock()
	e.started = append(e.started, values)
	e.mu.Unlock()
	select {
	case <-e.gate:
		return inputs, err
	case <-ctx.Done():
		e.mu.Lock()
		defer e.mu.Unlock()
		e.stopped++
		return nil, ctx.Err()
	}
}

// call returns once the call is running or waiting. It yields nil if the caller gets its own rows back.
func (e *gatedEcho) call(t *testing.T, rows ...int64) (<-chan error, context.CancelFunc) {
	return e.callAs(t, "", rows...)
}

func (e *gatedEcho) callAs(t *testing.T, caller string, rows ...int64) (<-chan error, context.CancelFunc) {
	ctx, cancel := context.WithCancel(runtimes.WithCaller(t.Context(), caller))
	done := make(chan error, 1)
	go func() {
		inputs := []v2.Tensor{vector("x", rows...)}
		outputs, err := e.submit(ctx, inputs, []string{"x"})
		if err == nil {
			assert.Equal(t, inputs, outputs)
		}
		done <- err
	}()
	synctest.Wait()
	return done, cancel
}

func TestZeroDelayBatchesWhatIsWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newGatedEcho(batchPolicy{maxSize: 4, byRows: true}, 10)
		for _, rows := range [][]int64{{1}, {2, 3}, {4}, {5, 6}, {7}} {
			e.call(t, rows...)
		}
		tooMany, _ := e.call(t, 1, 2, 3, 4, 5)
		require.ErrorContains(t, <-tooMany, "5 rows, but the model's max_batch_size is 4")
		close(e.gate)
		synctest.Wait()
		assert.Equal(t, [][]int64{{1}, {2, 3, 4}, {5, 6, 7}}, e.started)
	})
}

func TestBatchWaitsForItsDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newGatedEcho(batchPolicy{maxSize: 3, delay: 10 * time.Second}, 10)
		close(e.gate)
		first, _ := e.call(t, 1, 2, 3, 4)
		time.Sleep(9 * time.Second)
		second, _ := e.call(t, 5)
		require.NoError(t, <-first)
		require.NoError(t, <-second)
		assert.Equal(t, [][]int64{{1, 2, 3, 4, 5}}, e.started)
		assert.Equal(t, v2.Timing{Count: 2, Total: 11 * time.Second}, e.counts().Queue)
	})
}

// The cases are those of Triton's guide to its dynamic batcher, and of its scheduler's source.
func TestPreferredBatchSizes(t *testing.T) {
	policy := batchPolicy{maxSize: 16, preferred: []int{4, 8}, delay: time.Second}
	for _, c := range []struct {
		sizes           []int
		inTime, overdue int
	}{
		{[]int{1, 2}, 0, 2},
		{[]int{1, 3}, 2, 2},
		{[]int{2, 2, 1}, 2, 3},
		{[]int{2, 2, 4, 1}, 3, 4},
		{[]int{3, 3}, 0, 2},
		{[]int{3, 3, 3}, 2, 3},
		{[]int{9}, 1, 1},
		{[]int{9, 9}, 1, 1},
	} {
		assert.Equal(t, []int{c.inTime, c.overdue}, []int{policy.take(c.sizes, false), policy.take(c.sizes, true)}, "%v", c.sizes)
	}
	policy.delay = 0
	assert.Equal(t, []int{2, 2}, []int{policy.take([]int{2, 2, 1}, true), policy.take([]int{1, 2}, true)})
}

func TestPreferredBatchDoesNotWaitForTheDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newGatedEcho(batchPolicy{maxSize: 8, byRows: true, preferred: []int{2}, delay: time.Hour}, 10)
		began := time.Now()
		for row := range int64(4) {
			e.call(t, row)
		}
		last, _ := e.call(t, 4)
		close(e.gate)
		synctest.Wait()
		e.mu.Lock() // The last row's timer will write to it.
		assert.Equal(t, [][]int64{{0, 1}, {2, 3}}, e.started)
		e.mu.Unlock()
		require.NoError(t, <-last)
		assert.Equal(t, time.Hour, time.Since(began))
	})
}

func TestSizeWithoutDynamicBatchingOnlyLimitsACall(t *testing.T) {
	spec := inBatchesOf(2, fixture("lookup"))
	spec.BatchByRows, spec.RunAlone = true, true
	m := load(t, spec)
	got := inferTogether(t, m, request(vector[int64]("index", 0)), request(vector[int64]("index", 1)), request(vector[int64]("index", 0, 1, 2)))
	require.ErrorContains(t, got[2].err, "max_batch_size is 2")
	assert.Equal(t, []any{uint64(2), 2, true}, []any{countsOf(m).Executions, m.Info().MaxBatchSize, m.Info().RunsAlone})
}

func TestSharedRunStopsWhenAllHaveGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newGatedEcho(batchPolicy{maxSize: 2, delay: time.Hour}, 10)
		first, cancelFirst := e.call(t, 1)
		second, cancelSecond := e.call(t, 2)
		cancelFirst()
		require.ErrorIs(t, <-first, context.Canceled)
		synctest.Wait()
		assert.Zero(t, e.stopped)

		cancelSecond()
		require.ErrorIs(t, <-second, context.Canceled)
		e.drain()
		assert.Equal(t, 1, e.stopped)
	})
}

func TestQueueIsBoundedAndDropsCallersThatLeft(t *testing.T) {
	for _, policy := range []batchPolicy{{}, {maxSize: 8, byRows: true}} {
		synctest.Test(t, func(t *testing.T) {
			e := newGatedEcho(policy, 1)
			e.call(t, 1)
			gone, cancel := e.call(t, 2)
			refused, _ := e.call(t, 3)
			err := <-refused
			assert.Equal(t, v2.Overloaded, v2.KindOf(err))
			require.ErrorContains(t, err, "--max-queue")

			cancel()
			require.ErrorIs(t, <-gone, context.Canceled)
			admitted, _ := e.call(t, 4)
			close(e.gate)
			require.NoError(t, <-admitted)
			assert.Equal(t, [][]int64{{1}, {4}}, e.started)
		})
	}
}

func TestACallerWhoFillsTheQueueShutsNobodyOut(t *testing.T) {
	for maxSize, want := range map[int][][]int64{0: {{0}, {1}, {9}, {2}, {3}, {4}}, 2: {{0}, {1, 9}, {2, 3}, {4}}} {
		synctest.Test(t, func(t *testing.T) {
			e := newGatedEcho(batchPolicy{maxSize: maxSize}, 4)
			for row := range int64(5) {
				e.callAs(t, "busy", row)
			}
			refused, _ := e.callAs(t, "busy", 5)
			require.ErrorContains(t, <-refused, "--max-queue")
			lone, _ := e.callAs(t, "another", 9)
			assert.Equal(t, 5, e.counts().Waiting)
			close(e.gate)
			require.NoError(t, <-lone)
			synctest.Wait()
			assert.Equal(t, want, e.started)
		})
	}
}

func TestMixedTrafficLeavesNothingBehind(t *testing.T) {
	spec := fixture("lookup")
	spec.MaxBatchSize, spec.BatchByRows, spec.MaxBatchTime = 8, true, 50*time.Microsecond
	m := load(t, spec)
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			for range 100 {
				index := rand.Int64N(4)
				input := vector("index", index)
				ctx, cancel := context.WithTimeout(t.Context(), rand.N(time.Millisecond))
				reply, err := m.Infer(ctx, request(input))
				cancel()
				clear(input.Data) // The race detector shows a read after the call's end.
				switch {
				case v2.KindOf(err) == v2.TimedOut:
				case index == 3:
					assert.Equal(t, v2.Invalid, v2.KindOf(err))
				case assert.NoError(t, err):
					assert.Equal(t, vector("value", float32(10*index+10)), reply.Outputs[0])
				}
			}
		})
	}
	wg.Wait()
	s := m.(*model).scheduler
	s.drain()
	assert.Zero(t, s.waiting.Len())
	assert.Empty(t, s.open)
	assert.True(t, s.slots.TryEnter())
}

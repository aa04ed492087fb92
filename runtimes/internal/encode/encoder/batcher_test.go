package encoder

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/turns"
	v2 "github.com/ortserve/ortserve/v2"
)

// Sequences that start with these tokens go wrong.
const (
	failsTheRun = -1 - iota
	givesNaN
	givesNaNInCompany
)

// gatedModel answers each sequence with its first token, one run for each
// value sent on gate, or freely once that is closed.
type gatedModel struct {
	gate    chan struct{}
	batches [][]int
	aborted int
}

func (m *gatedModel) Run(ctx context.Context, batch []Sequence) (results [][]float32, _ error) {
	var lengths []int
	for _, s := range batch {
		lengths = append(lengths, len(s.IDs))
	}
	m.batches = append(m.batches, lengths)
	select {
	case <-m.gate:
	case <-ctx.Done():
		m.aborted++
		return nil, ctx.Err()
	}
	for _, s := range batch {
		value := float32(s.IDs[0])
		switch {
		case value == failsTheRun:
			return nil, errors.New("bad token")
		case value == givesNaN, value == givesNaNInCompany && len(batch) > 1:
			value = float32(math.NaN())
		}
		results = append(results, []float32{value})
	}
	return results, nil
}

// ofLengths makes sequences whose tokens are their own lengths.
func ofLengths(lengths ...int) (sequences []Sequence) {
	for _, length := range lengths {
		sequences = append(sequences, Sequence{IDs: slices.Repeat([]int32{int32(length)}, length)})
	}
	return sequences
}

type outcome struct {
	results [][]float32
	err     error
}

// send returns once the call is waiting or running.
func send(ctx context.Context, b *Batcher, sequences ...Sequence) *outcome {
	o := &outcome{err: errors.New("not answered")}
	go func() { o.results, o.err = b.Run(ctx, sequences) }()
	synctest.Wait()
	return o
}

func withBatcher(t *testing.T, test func(*testing.T, *Batcher, *gatedModel)) {
	synctest.Test(t, func(t *testing.T) {
		model := &gatedModel{gate: make(chan struct{})}
		b := NewBatcher(model, Options{BatchTokens: 100, PaddingTokens: 10, MaxQueue: 8})
		defer b.Close()
		test(t, b, model)
	})
}

func (m *gatedModel) open() {
	close(m.gate)
	synctest.Wait()
}

func TestCallersShareBatchesByLength(t *testing.T) {
	withBatcher(t, func(t *testing.T, b *Batcher, model *gatedModel) {
		send(t.Context(), b, ofLengths(1)...)
		assert.Equal(t, [][]int{{1}}, model.batches, "a lone call starts at once")
		first, second := send(t.Context(), b, ofLengths(5, 40, 120)...), send(t.Context(), b, ofLengths(42, 6, 4)...)
		model.open()

		assert.Equal(t, [][]int{{1}, {120}, {42, 40}, {5, 4, 6}}, model.batches)
		assert.Equal(t, &outcome{results: [][]float32{{5}, {40}, {120}}}, first)
		assert.Equal(t, &outcome{results: [][]float32{{42}, {6}, {4}}}, second)
		counts := b.Counts()
		assert.Equal(t, []uint64{7, 4, 7, 7}, []uint64{counts.Rows, counts.Executions, counts.Queue.Count, counts.Compute.Count})
	})
}

func TestALoneCallHasTheNextBatchToItself(t *testing.T) {
	withBatcher(t, func(t *testing.T, b *Batcher, model *gatedModel) {
		finishBatch := func() {
			model.gate <- struct{}{}
			synctest.Wait()
		}
		for range 3 {
			send(t.Context(), b, ofLengths(slices.Repeat([]int{30}, 1024)...)...)
		}
		for range 3 {
			finishBatch()
		}
		for range 5 {
			lone := send(t.Context(), b, ofLengths(29)...)
			finishBatch()
			finishBatch()
			require.NoError(t, lone.err)
			assert.Equal(t, [][]int{{29}, {30, 30, 30}}, model.batches[len(model.batches)-2:])
		}
	})
}

func TestTheQueueIsBounded(t *testing.T) {
	withBatcher(t, func(t *testing.T, b *Batcher, model *gatedModel) {
		admitted := []*outcome{send(t.Context(), b, ofLengths(slices.Repeat([]int{90}, 20)...)...)}
		for range 7 {
			admitted = append(admitted, send(t.Context(), b, ofLengths(1)...))
		}
		refused := send(t.Context(), b, ofLengths(1)...)
		assert.Equal(t, v2.Overloaded, v2.KindOf(refused.err))
		assert.ErrorContains(t, refused.err, "queue of 8 (--max-queue)")
		assert.Equal(t, 26, b.Counts().Waiting)
		admitted = append(admitted, send(runtimes.WithCaller(t.Context(), "another"), b, ofLengths(1)...))
		model.open()
		for _, o := range admitted {
			assert.NoError(t, o.err)
		}
		assert.NoError(t, b.CheckQueue(t.Context(), 1))
	})
}

func TestCancellation(t *testing.T) {
	withBatcher(t, func(t *testing.T, b *Batcher, model *gatedModel) {
		alone, cancelAlone := context.WithCancel(t.Context())
		shared, cancelShared := context.WithCancel(t.Context())
		running := send(alone, b, ofLengths(90, 80, 70)...)
		leaving, staying := send(shared, b, ofLengths(5)...), send(t.Context(), b, ofLengths(6)...)

		cancelAlone()
		synctest.Wait()
		require.ErrorIs(t, running.err, context.Canceled)
		assert.Equal(t, 1, model.aborted, "a run that nobody waits for is stopped")

		cancelShared()
		synctest.Wait()
		require.ErrorIs(t, leaving.err, context.Canceled)
		model.open()
		assert.Equal(t, &outcome{results: [][]float32{{6}}}, staying)
		assert.Equal(t, [][]int{{90}, {5, 6}}, model.batches)
	})
}

func TestABadSequenceFailsOnlyItsCaller(t *testing.T) {
	for token, want := range map[int32]string{failsTheRun: "bad token", givesNaN: "NaN or infinite", givesNaNInCompany: ""} {
		withBatcher(t, func(t *testing.T, b *Batcher, model *gatedModel) {
			send(t.Context(), b, ofLengths(1)...)
			bad, good := send(t.Context(), b, Sequence{IDs: []int32{token}}), send(t.Context(), b, ofLengths(2)...)
			model.open()
			assert.Equal(t, []int{1, 2}, model.batches[1])
			assert.Equal(t, &outcome{results: [][]float32{{2}}}, good)
			if want == "" {
				assert.Equal(t, &outcome{results: [][]float32{{givesNaNInCompany}}}, bad)
			} else {
				assert.ErrorContains(t, bad.err, want)
			}
		})
	}
}

func TestCloseFailsWhatIsUnfinished(t *testing.T) {
	withBatcher(t, func(t *testing.T, b *Batcher, _ *gatedModel) {
		running, waiting := send(t.Context(), b, ofLengths(1)...), send(t.Context(), b, ofLengths(2)...)
		b.Close()
		for _, o := range []*outcome{running, waiting, send(t.Context(), b, ofLengths(3)...)} {
			assert.Equal(t, v2.NotReady, v2.KindOf(o.err))
		}
	})
}

func TestPlansKeepToTheirBudgetsAndRunEachSequenceOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := Options{
			BatchTokens: rapid.IntRange(1, 200).Draw(t, "tokens"), PaddingTokens: rapid.IntRange(0, 50).Draw(t, "padding"),
			MaxSequences: rapid.IntRange(0, 5).Draw(t, "sequences"),
		}
		calls := turns.NewQueue[*call](8)
		left := map[item]bool{}
		for _, lengths := range rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(1, 60), 1, 12), 1, 6).Draw(t, "lengths") {
			c := newCall(ofLengths(lengths...))
			for i := range lengths {
				left[item{c, i}] = true
			}
			calls.Add("", c, len(lengths))
		}
		for calls.Waiting() > 0 {
			first := calls.First()
			batch := plan(calls, o)
			require.Same(t, first, batch[0].call)
			var sequences []Sequence
			for _, i := range batch {
				require.True(t, left[i])
				delete(left, i)
				sequences = append(sequences, i.sequences[i.index])
			}
			longest, total := measure(sequences)
			require.True(t, len(batch) == 1 || longest*len(batch) <= o.BatchTokens)
			require.LessOrEqual(t, longest*len(batch)-total, o.PaddingTokens)
			require.True(t, o.MaxSequences == 0 || len(batch) <= o.MaxSequences)
		}
		require.Empty(t, left)
	})
}

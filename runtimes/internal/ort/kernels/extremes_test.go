package kernels_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/quant"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
)

func TestQuantizedInputsOfAnyMagnitude(t *testing.T) {
	const size = 128
	eachInstructionSet(t, "", func(t *testing.T) {
		s := newSubject(t, true, 8)
		session := s.openLinear(graph.Linear{Weight: weights.Computed(quant.Sign, size, size)})
		for _, x := range []float32{1, -1, 1e30, -1e-20} {
			want := slices.Repeat([]float32{size * x}, size)
			inputs := make([]float32, size)
			for i := range inputs {
				inputs[i] = x * quant.Sign(i)
			}
			assert.InEpsilonSlice(t, want, s.apply(session, inputs, size), 1e-5)
		}
	})
}

// attendAmong runs sequences through one head, whose queries, keys and values are a table's rows.
func (s subject) attendAmong(table weights.Tensor, sequences ...[]int32) [][]float32 {
	shape := graph.EncoderShape{Vocabulary: table.Shape()[0], Width: table.Shape()[1]}
	session := s.open(func(b *graph.Builder) {
		e := graph.NewEncoder(b, shape)
		x := e.Rows(e.Constant(table), e.Tokens)
		e.Finish(e.Narrow(e.Attend(graph.SequenceAttention{Query: x, Key: x, Value: x, Heads: 1, Width: shape.Width})))
	})
	var batch []encoder.Sequence
	for _, ids := range sequences {
		batch = append(batch, encoder.Sequence{IDs: ids, Types: make([]int32, len(ids))})
	}
	rows, err := encoder.Graph{Session: session, Shape: shape}.Run(s.Context(), batch)
	require.NoError(s, err)
	return rows
}

func TestScoresFarBeyondWhatExpHolds(t *testing.T) {
	// Token 1 takes every share, though it comes only after the first block of keys.
	const width = 20
	table := weights.Computed(func(i int) float32 { return float32(100 * (1 + i/width)) }, 2, width)
	eachInstructionSet(t, "", func(t *testing.T) {
		for _, rows := range newSubject(t, true, 0).attendAmong(table, []int32{0, 1}, append(make([]int32, 160), 1)) {
			assert.Equal(t, slices.Repeat([]float32{200}, len(rows)), rows)
		}
	})
}

func TestASequenceIsTheSameInAnyCompany(t *testing.T) {
	const width, broken = 20, vocabulary
	r := newRandom()
	values := append(r.floats(vocabulary*width, 1), slices.Repeat([]float32{float32(math.NaN())}, width)...)
	table := weights.Computed(func(i int) float32 { return values[i] }, vocabulary+1, width)
	short, long := r.tokens(3), r.tokens(45)
	eachInstructionSet(t, "", func(t *testing.T) {
		together := newSubject(t, true, 0).attendAmong(table, []int32{1, broken}, short, append(r.tokens(20), broken), long)
		assert.Equal(t, newSubject(t, true, 0).attendAmong(table, short)[0], together[1])
		assert.Equal(t, newSubject(t, true, 0).attendAmong(table, long)[0], together[3])
		assert.False(t, slices.ContainsFunc(slices.Concat(together[0], together[2]), func(y float32) bool { return !encoder.IsNotFinite(y) }), "a fault is hidden")
	})
}

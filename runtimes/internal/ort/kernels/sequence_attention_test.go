package kernels_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	v2 "github.com/ortserve/ortserve/v2"
)

const sequenceContext = 300

// compareAttention lets edit add to one layer. Our results must also be the same alone, bit for bit.
func compareAttention(t *testing.T, name string, shape graph.EncoderShape, edit func(*graph.Encoder, random, *graph.SequenceAttention)) {
	const heads = 2
	shape.Vocabulary, shape.Context = vocabulary, sequenceContext
	compare(t, name, 5e-5, func(s subject) []float32 {
		r, width := newRandom(), shape.Width
		session := s.open(func(b *graph.Builder) {
			e := graph.NewEncoder(b, shape)
			qkv := e.Project(e.Rows(e.Constant(r.tensor(1, vocabulary, width)), e.Tokens), r.linear(width, width), r.linear(width, width), r.linear(width, width))
			a := graph.SequenceAttention{Query: qkv[0], Key: qkv[1], Value: qkv[2], Heads: heads, Width: width}
			edit(e, r, &a)
			e.Finish(e.Narrow(e.Attend(a)))
		})
		var batch []encoder.Sequence
		for _, length := range []int{1, sequenceContext, 2, 97, 33, 194} {
			batch = append(batch, encoder.Sequence{IDs: r.tokens(length), Types: make([]int32, length)})
		}
		model := encoder.Graph{Session: session, Shape: shape}
		rows, err := model.Run(s.Context(), batch)
		require.NoError(s, err)
		for i := range batch {
			alone, err := model.Run(s.Context(), batch[i:i+1])
			require.NoError(s, err)
			if s.target.Kernels {
				require.Equal(s, alone[0], rows[i])
			}
			rows = append(rows, alone[0])
		}
		return slices.Concat(rows...)
	})
}

func TestEncoderWindows(t *testing.T) {
	for _, window := range []int{1, 3, 17, 65, 140} {
		for _, causal := range []bool{false, true} {
			compareAttention(t, fmt.Sprint(window, causal), graph.EncoderShape{Width: 10, Window: window}, func(_ *graph.Encoder, _ random, a *graph.SequenceAttention) {
				a.Local, a.Causal = true, causal
			})
		}
	}
}

func TestEncoderRotation(t *testing.T) {
	compareAttention(t, "", graph.EncoderShape{Width: 20}, func(e *graph.Encoder, r random, a *graph.SequenceAttention) {
		cos, sin := e.Constant(r.tensor(0.7, sequenceContext, 5)), e.Constant(r.tensor(0.7, sequenceContext, 5))
		a.Query, a.Key = e.Rotate(a.Query, cos, sin, a.Width), e.Rotate(a.Key, cos, sin, a.Width)
	})
}

func TestEncoderBiasByDistance(t *testing.T) {
	compareAttention(t, "", graph.EncoderShape{Width: 10, Biased: true}, func(e *graph.Encoder, r random, a *graph.SequenceAttention) {
		a.Bias = e.DistanceBias(r.tensor(2, a.Heads, 41))
	})
}

func TestEncoderRelativeScores(t *testing.T) {
	const buckets = 150
	for _, terms := range []string{"queries", "keys", "both"} {
		compareAttention(t, terms, graph.EncoderShape{Width: 14, Biased: true}, func(e *graph.Encoder, r random, a *graph.SequenceAttention) {
			a.Scale, a.Relative = 0.2, &graph.RelativeScores{Buckets: e.Buckets(buckets, func(ahead int) int { return min(max(70-ahead/3, 0), buckets-1) })}
			if terms != "keys" {
				a.Relative.ForQueries = r.floats(buckets*a.Width, 1)
			}
			if terms != "queries" {
				a.Relative.ForKeys = r.floats(buckets*a.Width, 1)
			}
		})
	}
}

func TestMalformedEncoderNodesFailTheRun(t *testing.T) {
	x, table, none := zeros(3, 8), zeros(2, 2, 4, 16), v2.Tensor{}
	attention := func(more ...v2.Tensor) node {
		return node{"SequenceAttention", map[string]int64{"heads": 2}, slices.Concat([]v2.Tensor{x, x, x, indices(3)}, more)}
	}
	rotation := func(positions, cos, sin v2.Tensor) node {
		return node{"Rotate", nil, []v2.Tensor{x, positions, cos, sin}}
	}
	eachInstructionSet(t, "", func(t *testing.T) {
		s := newSubject(t, true, 0)
		require.NoError(t, attention(none, words(5), table, table).run(s))
		for _, c := range []struct {
			node
			want string
		}{
			{node{"SequenceAttention", map[string]int64{"heads": 2, "window": -1}, []v2.Tensor{x, x, x}}, "window >= 0"},
			{attention(zeros(2, 2, 2)), "<= longest"},
			{attention(zeros(0, 3)), "bias->elements"},
			{attention(zeros(2, 3, 3), words(5), table), "!a.relative.buckets"},
			{attention(none, words(3), table), "<= longest"},
			{attention(none, words(5)), "any->rank == 4"},
			{attention(none, none, table), "buckets->elements"},
			{attention(none, indices(0, 0, 32, 0, 0), table), "t->strips * strip_width"},
			{attention(none, indices(0, 0, -1, 0, 0), table), "t->buckets[i] >= 0"},
			{attention(none, words(5), zeros(2, 1, 4, 16)), "% 2 == 0"},
			{attention(none, words(5), table, zeros(2, 4, 4, 16)), "any->shape[1]"},
			{attention(none, words(5), none, zeros(2, 2, 3, 16)), "== head_size"},
			{node{"Mean", nil, []v2.Tensor{x, indices(1, 2), zeros(2, 1, 1)}}, "<= longest"},
			{node{"Mean", nil, []v2.Tensor{x, indices(2, 2), zeros(2, 1, 2)}}, "total =="},
			{node{"Mean", nil, []v2.Tensor{x, indices(1, 2), zeros(1, 1, 2)}}, "lengths->elements"},
			{rotation(indices(0, 1), zeros(3, 2), zeros(3, 2)), "positions->elements"},
			{rotation(indices(0, 1, 3), zeros(3, 2), zeros(3, 2)), "< cos->shape[0]"},
			{rotation(indices(0, 1, 2), zeros(3, 3), zeros(3, 3)), "x->shape[1] %"},
			{rotation(indices(0, 1, 2), zeros(3, 2), none), "sin->elements"},
		} {
			require.ErrorContains(t, c.run(s), c.want)
		}
	})
}

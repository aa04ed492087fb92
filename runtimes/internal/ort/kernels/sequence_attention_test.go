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
		a.Cos, a.Sin = e.Constant(r.tensor(0.7, sequenceContext, 5)), e.Constant(r.tensor(0.7, sequenceContext, 5))
	})
}

func TestEncoderHeadsThatShareKeys(t *testing.T) {
	const kvHeads, size = 2, 6
	// Five does not divide a piece of queries, so pieces start within a token.
	for _, group := range []int{2, 5} {
		for _, joined := range []bool{false, true} {
			width := kvHeads * group * size
			compareAttention(t, fmt.Sprint(group, joined), graph.EncoderShape{Width: width, Window: 70}, func(e *graph.Encoder, r random, a *graph.SequenceAttention) {
				a.Heads, a.KVHeads, a.Causal, a.Local = kvHeads*group, kvHeads, joined, group == 5
				a.Cos, a.Sin = e.Constant(r.tensor(0.7, sequenceContext, size/2)), e.Constant(r.tensor(0.7, sequenceContext, size/2))
				if joined {
					a.Query, a.Key, a.Value = e.Linear(a.Query, r.linear(width, width+2*kvHeads*size)), graph.Value{}, graph.Value{}
				} else {
					a.Key, a.Value = e.Linear(a.Key, r.linear(width, kvHeads*size)), e.Linear(a.Value, r.linear(width, kvHeads*size))
				}
			})
		}
	}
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
	rotation := func(cos, sin v2.Tensor) node { return attention(none, none, none, none, cos, sin) }
	joined := func(width int64) node {
		return node{"SequenceAttention", map[string]int64{"heads": 2, "outputs": width}, []v2.Tensor{zeros(3, 9)}}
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
			{rotation(zeros(2, 2), zeros(2, 2)), "<= cos->shape[0]"},
			{rotation(zeros(3, 3), zeros(3, 3)), "cos->shape[1] <= size"},
			{rotation(zeros(3, 2), none), "sin->elements"},
			{joined(10), "width <= pitch"},
			{joined(8), "kv_width > 0"},
			{joined(4), "width + 2 * kv_width"},
			{node{"SequenceAttention", map[string]int64{"heads": 2}, []v2.Tensor{x, zeros(3, 12), zeros(3, 12)}}, "width % kv_width"},
		} {
			require.ErrorContains(t, c.run(s), c.want)
		}
	})
}

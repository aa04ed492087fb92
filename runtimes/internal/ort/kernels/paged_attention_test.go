package kernels_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	v2 "github.com/ortserve/ortserve/v2"
)

// rotated is one head of a token's vector, turned by the angles of its position.
func (l *pagedLayer) rotated(vector []float32, head, position int) []float64 {
	x, half, y := vector[head*l.headSize:], l.headSize/2, make([]float64, l.headSize)
	for i := range y {
		y[i] = float64(x[i])
	}
	for i, pairs := 0, half-l.still; l.rotary && i < pairs; i++ {
		cos, sin := float64(l.cos[position*pairs+i]), float64(l.sin[position*pairs+i])
		y[i], y[half+i] = y[i]*cos-y[half+i]*sin, y[half+i]*cos+y[i]*sin
	}
	return y
}

// byDefinition is softmax(scale * q . k + bias) . v for each of a row's queries, in float64.
func (l *pagedLayer) byDefinition(row chunk) (results []float64) {
	keys := make([][][]float64, l.kvHeads)
	for head := range keys {
		for position, key := range row.keys {
			keys[head] = append(keys[head], l.rotated(key, head, position))
		}
	}
	for token := row.past; token < row.end; token++ {
		first, end := 0, token+1
		if l.source {
			end = len(row.keys)
		} else if l.window > 0 {
			first = max(0, end-l.window)
		}
		for head := range l.kvHeads * l.group {
			query, sums, total := l.rotated(row.queries[token], head, token), make([]float64, l.headSize), 0.0
			for position := first; position < end; position++ {
				var score float64
				for i, x := range keys[head/l.group][position] {
					score += query[i] * x
				}
				if score *= float64(l.scale()); l.distances > 0 {
					score += float64(l.bias[head*l.distances+min(token-position, l.distances-1)])
				}
				weight := math.Exp(score)
				total += weight
				for i, x := range row.values[position][head/l.group*l.headSize:][:l.headSize] {
					sums[i] += weight * float64(x)
				}
			}
			for _, sum := range sums {
				results = append(results, sum/total)
			}
		}
	}
	return results
}

// check runs a step whose values are about so large, and compares it with the definition.
func (l *pagedLayer) check(magnitude float64, rows ...chunk) {
	tolerance := 1e-5 * magnitude
	if l.narrow {
		// A level of a narrow vector is its length over 2^15.
		tolerance = 8 * magnitude * math.Sqrt(float64(l.headSize)) / (1 << 15)
	}
	for i, got := range l.run(rows...) {
		for j, want := range l.byDefinition(rows[i]) {
			if !(math.Abs(want-float64(got[j])) <= tolerance) {
				l.Fatalf("row %d, token %d, value %d: got %g, want %g", i, rows[i].past+j/l.width(), j%l.width(), got[j], want)
			}
		}
	}
}

// eachCache runs a test with floats and, if the head's size is even, with a narrow cache.
func eachCache(t *testing.T, shape pagedShape, test func(*testing.T, pagedShape)) {
	for _, shape.narrow = range []bool{false, true}[:2-shape.headSize%2] {
		eachInstructionSet(t, fmt.Sprint(shape), func(t *testing.T) { test(t, shape) })
	}
}

var pagedShapes = []pagedShape{
	{kvHeads: 3, group: 3, headSize: 64, rotary: true, packed: true},
	{kvHeads: 2, group: 1, headSize: 8, packed: true, distances: 4},
	{kvHeads: 2, group: 1, headSize: 40, distances: 150, window: 200},
	{kvHeads: 1, group: 12, headSize: 16, rotary: true, window: 5},
	{kvHeads: 1, group: 1, headSize: 24, window: 1},
	{kvHeads: 2, group: 2, headSize: 80, rotary: true, window: 140, blockSize: 256},
	{kvHeads: 1, group: 7, headSize: 10, rotary: true, window: 33},
	{kvHeads: 1, group: 2, headSize: 72, rotary: true, still: 17},
	{kvHeads: 1, group: 50, headSize: 5},
}

func TestPagedAttentionMeetsItsDefinition(t *testing.T) {
	for _, shape := range pagedShapes {
		eachCache(t, shape, func(t *testing.T, shape pagedShape) {
			l, r := newPagedLayer(t, shape, 20, 2), newRandom()
			a, b, c := l.newHistory(r, 300), l.newHistory(r, 135), l.newHistory(r, 3)
			l.check(1, chunk{a, 0, 150}, chunk{c, 0, 1})
			l.check(1, chunk{c, 1, 1}, chunk{a, 150, 152}, chunk{b, 0, 127}, chunk{c, 1, 1})
			l.check(1, chunk{b, 127, 128}, chunk{c, 1, 3}, chunk{a, 152, 254})
			l.check(1, chunk{a, 254, 258}, chunk{b, 128, 129})
			l.check(1, chunk{a, 258, 259})
		})
	}
}

func TestEveryHeadSizeAndGroup(t *testing.T) {
	for size := 8; size <= 256; size += 8 {
		shape := pagedShape{kvHeads: 2, group: 1 + size/8%12, headSize: size, rotary: true, packed: size%16 == 0}
		eachCache(t, shape, func(t *testing.T, shape pagedShape) {
			l := newPagedLayer(t, shape, 2, 1)
			h := l.newHistory(newRandom(), 35)
			l.check(1, chunk{h, 0, 34})
			l.check(1, chunk{h, 34, 35})
		})
	}
}

func TestRowsShareTheBlocksOfAPrefix(t *testing.T) {
	eachCache(t, pagedShapes[0], func(t *testing.T, shape pagedShape) {
		l, r := newPagedLayer(t, shape, 8, 2), newRandom()
		a, b := l.newHistory(r, 70), l.newHistory(r, 100)
		l.run(chunk{a, 0, 69})
		copy(b.keys, a.keys[:64])
		copy(b.values, a.values[:64])
		copy(b.blocks, a.blocks[:2])
		l.check(1, chunk{b, 64, 100}, chunk{a, 69, 70})
	})
}

func TestAttentionToSharedSources(t *testing.T) {
	for _, group := range []int{1, 3} {
		eachCache(t, pagedShape{kvHeads: 2, group: group, headSize: 24, source: true}, func(t *testing.T, shape pagedShape) {
			l, r := newPagedLayer(t, shape, 14, 2), newRandom()
			long, short, single := l.newHistory(r, 290), l.newHistory(r, 35), l.newHistory(r, 1)
			for _, h := range []*history{long, short, single} {
				l.write(h)
			}
			l.check(1, chunk{long, 0, 1}, chunk{short, 0, 3}, chunk{long, 1, 2}, chunk{single, 0, 1}, chunk{long, 2, 70})
			assert.Equal(t, l.run(chunk{long, 0, 60})[0][:l.width()], l.run(chunk{long, 0, 1})[0])
		})
	}
}

func TestKeysAndValuesBeyondTheRangeOfFloat16(t *testing.T) {
	eachCache(t, pagedShape{kvHeads: 1, group: 2, headSize: 64}, func(t *testing.T, shape pagedShape) {
		l := newPagedLayer(t, shape, 5, 1)
		h := l.newHistory(newRandom(), 140)
		for token := range h.keys {
			for i := range h.keys[token] {
				h.keys[token][i] *= 1e7
				h.values[token][i] *= 1e7
			}
			for i := range h.queries[token] {
				h.queries[token][i] /= 1e7
			}
		}
		clear(h.keys[3])
		clear(h.values[0])
		l.check(1e7, chunk{h, 0, 140})
	})
}

// A vector that lies along one axis has the largest levels, and equal weights round up together.
func TestTheLargestNarrowSumsDoNotOverflow(t *testing.T) {
	eachCache(t, pagedShape{kvHeads: 1, group: 1, headSize: 8}, func(t *testing.T, shape pagedShape) {
		l := newPagedLayer(t, shape, 5, 1)
		h, axis := l.newHistory(newRandom(), 140), []float32{-1, 0, 0, 0, 0, 0, 0, 0}
		for token := range h.keys {
			h.queries[token], h.keys[token], h.values[token] = axis, axis, axis
		}
		l.check(4, chunk{h, 0, 140})
	})
}

func TestAQueryIsTheSameHoweverItIsRun(t *testing.T) {
	const tokens = 400
	for _, shape := range pagedShapes {
		eachCache(t, shape, func(t *testing.T, shape pagedShape) {
			l := newPagedLayer(t, shape, 13, 1)
			want := l.run(chunk{l.newHistory(newRandom(), tokens), 0, tokens})[0]
			for threads, cuts := range map[int][]int{1: {1}, 2: {4, 1, 2, 3, 5, 16}, 3: {37, 1, 130, 17}} {
				l, r := newPagedLayer(t, shape, 20, threads), newRandom()
				h, neighbour := l.newHistory(r, tokens), l.newHistory(r, 200)
				var got []float32
				for step, past := 0, 0; past < tokens; step++ {
					rows := []chunk{{h, past, min(tokens, past+cuts[step%len(cuts)])}}
					// Beside a long prompt, a short row is not split among the threads.
					if threads > 1 && step%8 == 0 {
						rows = append(rows, chunk{neighbour, 0, 200})
					}
					got, past = append(got, l.run(rows...)[0]...), rows[0].end
				}
				require.True(t, slices.Equal(want, got), "in chunks of %v", cuts)
			}
		})
	}
}

func TestAFaultReachesOnlyTheQueriesThatSeeIt(t *testing.T) {
	const tokens, broken, window = 60, 20, 15
	eachCache(t, pagedShape{kvHeads: 1, group: 1, headSize: 16, window: window}, func(t *testing.T, shape pagedShape) {
		for _, fault := range []float32{float32(math.NaN()), float32(math.Inf(1))} {
			l := newPagedLayer(t, shape, 2, 1)
			h := l.newHistory(newRandom(), tokens)
			want := l.run(chunk{h, 0, tokens})[0]
			h.values[broken][1] = fault
			got, from, to := l.run(chunk{h, 0, tokens})[0], broken*l.width(), (broken+window)*l.width()
			assert.Equal(t, want[:from], got[:from])
			assert.Equal(t, want[to:], got[to:])
			for result := range slices.Chunk(got[from:to], l.width()) {
				assert.True(t, encoder.IsNotFinite(result[1]), "a fault is hidden")
			}
		}
	})
}

func TestMalformedPagedNodesFailTheRun(t *testing.T) {
	table := func(blocks ...int32) v2.Tensor { return v2.NewTensor("", []int64{1, int64(len(blocks))}, blocks) }
	type with = map[string]int64
	type inputs = map[int]v2.Tensor
	changed := func(n node, attributes with, changes inputs) node {
		maps.Copy(n.with, attributes)
		for i, input := range changes {
			n.inputs[i] = input
		}
		return n
	}
	// Two new tokens after 31, in two heads of eight.
	paged := func(attributes with, changes inputs) node {
		tensors := []v2.Tensor{zeros(2, 48), {}, {}, zeros(2, 32, 2, 8), zeros(2, 32, 2, 8), indices(0, 2), indices(31), table(1, 0), {}, {}, {}}
		return changed(node{"PagedAttention", with{"heads": 2, "causal": 1}, tensors}, attributes, changes)
	}
	write := func(changes inputs) node {
		return changed(node{"WriteCache", nil, []v2.Tensor{zeros(33, 16), zeros(33, 16), zeros(2, 32, 2, 8), zeros(2, 32, 2, 8), table(1, 0)}}, nil, changes)
	}
	twoRows := v2.NewTensor("", []int64{2, 1}, []int32{0, 1})
	s := newSubject(t, true, 0)
	for _, c := range []struct {
		node
		want string
	}{
		{paged(nil, nil), "keys_after == cache->keys"},
		{paged(with{"heads": 2 + 1<<61}, nil), "heads <= queries->shape[1]"},
		{paged(with{"heads": 3}, nil), "heads % s.cache.heads"},
		{paged(with{"window": -1}, nil), "window >= 0"},
		{paged(with{"bits": 8}, nil), "bits == 16"},
		{paged(with{"bits": 16}, inputs{3: zeros(2, 32, 2, 1), 4: zeros(2, 32, 2, 1)}), "head_size > 0"},
		{paged(nil, inputs{3: zeros(1, 32, 1, 1025), 4: zeros(1, 32, 1, 1025)}), "most_head_size"},
		{paged(nil, inputs{3: zeros(4, 16, 2, 8)}), "block_size % page_keys"},
		{paged(nil, inputs{4: zeros(1, 32, 2, 8)}), "values->elements == keys->elements"},
		{paged(nil, inputs{0: zeros(2, 32)}), "s.query_pitch == width"},
		{paged(nil, inputs{0: zeros(2, 16), 1: zeros(2, 16)}), "values->elements == keys->elements"},
		{paged(nil, inputs{0: zeros(2, 16), 1: zeros(1, 16), 2: zeros(1, 16)}), "tokens * kv_width"},
		{paged(nil, inputs{5: {}}), "starts->elements"},
		{paged(nil, inputs{5: indices(0, 3)}), "== tokens"},
		{paged(nil, inputs{5: indices(0, 3, 2), 6: indices(0, 0), 7: twoRows}), "starts[i] <= starts[i + 1]"},
		{paged(nil, inputs{6: indices(-1)}), "pasts[i] >="},
		{paged(nil, inputs{6: indices(63)}), "needed <= cache->table_width"},
		{paged(nil, inputs{6: indices(math.MaxInt32)}), "end <= INT32_MAX"},
		{paged(nil, inputs{7: {}}), "table->rank == 2"},
		{paged(nil, inputs{7: table(1, 2)}), "block < cache->blocks"},
		{paged(nil, inputs{7: table(-1, 0)}), "block >= 0"},
		{paged(nil, inputs{8: zeros(33, 4)}), "sin->elements"},
		{paged(nil, inputs{8: zeros(33, 5), 9: zeros(33, 5)}), "cos->shape[1]"},
		{paged(nil, inputs{8: zeros(32, 4), 9: zeros(32, 4)}), "row->end <= positions"},
		{paged(nil, inputs{10: zeros(1, 4)}), "bias->shape[0]"},
		{paged(nil, inputs{10: zeros(2, 0)}), "bias->shape[1] > 0"},
		{paged(with{"causal": 0}, inputs{0: zeros(2, 16), 6: indices(0)}), "pasts[i] >="},
		{paged(with{"causal": 0}, inputs{0: zeros(2, 16), 10: zeros(2, 4)}), "c->with.causal ||"},
		{write(nil), "keys_after == cache->keys"},
		{write(inputs{0: zeros(66, 8)}), "keys->shape[1]"},
		{write(inputs{1: {}}), "values->elements"},
		{write(inputs{4: table(0)}), "needed <= cache->table_width"},
		{write(inputs{4: table(0, 2)}), "block < cache->blocks"},
		{write(inputs{4: twoRows}), "rows == 1"},
	} {
		assert.ErrorContains(t, c.run(s), c.want)
	}
}

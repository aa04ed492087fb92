package graph

import (
	"encoding/binary"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// RelativeScores adds to each score the products of its query, and of its key,
// with the vectors of their distance's bucket. They are scaled as the score is.
type RelativeScores struct {
	Buckets Buckets
	// Each is a row of the attention's width for each bucket. One may be nil.
	ForQueries, ForKeys []float32
}

// Buckets sorts the distances from query to key.
type Buckets struct {
	count int
	// table is for our operator. The others are for ONNX Runtime's, and are [longest, longest]:
	// where each pair's term is among the products of a sequence's queries, and of its keys.
	table, ofQueries, ofKeys Value
}

// Buckets is for a shape that is Biased. bucketOf gives a number below count.
func (e *Encoder) Buckets(count int, bucketOf func(ahead int) int) Buckets {
	reach := e.shape.Context - 1
	table := e.external(onnxpb.DataType_INT32, []int{2*reach + 1}, func(w *dataWriter) error {
		var raw []byte
		for ahead := -reach; ahead <= reach; ahead++ {
			raw = binary.LittleEndian.AppendUint32(raw, uint32(bucketOf(ahead)))
		}
		return w.put(raw)
	})
	if e.Kernels {
		return Buckets{count: count, table: table}
	}
	buckets := e.Rows(table, e.clamp(e.distancesAmong(e.columns, reach), 2*reach))
	starts := e.Mul(e.columns, e.int32(count))
	return Buckets{count: count, ofQueries: e.Add(buckets, e.Reshape(starts, -1, 1)), ofKeys: e.Add(buckets, starts)}
}

// relativeBias takes queries and keys as [sequences, longest, width].
func (e *Encoder) relativeBias(a SequenceAttention, query, key Value) Value {
	r, size := a.Relative, a.Width/a.Heads
	term := func(x Value, vectors []float32, picks Value) Value {
		table := weights.Computed(func(i int) float32 {
			return float32(a.scale()) * vectors[i%r.Buckets.count*a.Width+i/r.Buckets.count]
		}, a.Heads, size, r.Buckets.count)
		products := e.op("MatMul", []Value{e.transpose(e.Reshape(x, 0, 0, a.Heads, size), 0, 2, 1, 3), e.Constant(table)})
		return e.op("Gather", []Value{e.Reshape(products, 0, 0, -1), picks}, intAttribute("axis", 2))
	}
	switch {
	case r.ForKeys == nil:
		return term(query, r.ForQueries, r.Buckets.ofQueries)
	case r.ForQueries == nil:
		return term(key, r.ForKeys, r.Buckets.ofKeys)
	}
	return e.Add(term(query, r.ForQueries, r.Buckets.ofQueries), term(key, r.ForKeys, r.Buckets.ofKeys))
}

// bucketStrips lays vectors out as kernels/relative_scores.h describes.
func (e *Encoder) bucketStrips(a SequenceAttention, vectors []float32) Value {
	if vectors == nil {
		return Value{}
	}
	count, size := a.Relative.Buckets.count, a.Width/a.Heads
	strips := 2 * parts(count, panelWidth)
	return e.Constant(weights.Computed(func(i int) float32 {
		line := i / halfPanel
		head, bucket := line/size/strips, line/size%strips*halfPanel+i%halfPanel
		if bucket >= count {
			return 0
		}
		return float32(a.scale()) * vectors[bucket*a.Width+head*size+line%size]
	}, a.Heads, strips, size, halfPanel))
}

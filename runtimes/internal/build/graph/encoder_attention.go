package graph

import (
	"cmp"
	"math"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// SequenceAttention is attention among the tokens of each whole sequence. It
// takes at most one of Local, Bias and Relative.
type SequenceAttention struct {
	// Query holds the keys and values too, side by side, when those are omitted.
	Query, Key, Value Value
	Heads, Width      int
	// KVHeads, unless 0, is how many heads the keys and values have.
	KVHeads int
	// Cos and Sin are the rotary tables, as in [Attention], if any. The first position must be 0.
	Cos, Sin Value
	// Scale, if 0, is one over the root of the head size.
	Scale float64
	// Causal hides from each token those that follow it.
	Causal bool
	// Local hides those beyond [EncoderShape.Window].
	Local bool
	// Bias comes from [Encoder.DistanceBias].
	Bias     Value
	Relative *RelativeScores
}

func (a SequenceAttention) scale() float64 {
	return cmp.Or(a.Scale, 1/math.Sqrt(float64(a.Width/a.Heads)))
}

// Attend adds one layer's attention.
func (e *Encoder) Attend(a SequenceAttention) Value {
	if e.Kernels {
		return e.attendWithKernel(a)
	}
	switch a = e.withPlainHeads(a); {
	case a.Local:
		return e.attendInBands(a)
	case e.canPack(a):
		if e.probePacked(a); !e.PlainAttention {
			return e.opOf(contribDomain, "PackedMultiHeadAttention", []Value{a.Query, a.Key, a.Value, {}, e.offsets, e.starts, a.Bias},
				intAttribute("num_heads", a.Heads), floatAttribute("scale", a.scale()))
		}
	}
	attributes := []*onnxpb.Attribute{intAttribute("num_heads", a.Heads), floatAttribute("scale", a.scale()), floatAttribute("mask_filter_value", maskedScore)}
	query, key, value, lengths := e.Rows(a.Query, e.grid), e.Rows(a.Key, e.grid), e.Rows(a.Value, e.grid), e.lengths
	if a.Causal {
		// Padding comes last, so it is hidden already.
		attributes, lengths = append(attributes, intAttribute("unidirectional", 1)), Value{}
	}
	if a.Relative != nil {
		a.Bias = e.relativeBias(a, query, key)
	}
	attended := e.opOf(contribDomain, "MultiHeadAttention", []Value{query, key, value, {}, lengths, a.Bias}, attributes...)
	return e.Rows(e.Reshape(attended, -1, a.Width), e.cells)
}

func (e *Encoder) attendWithKernel(a SequenceAttention) Value {
	attributes := []*onnxpb.Attribute{intAttribute("heads", a.Heads), intAttribute("outputs", a.Width), floatAttribute("scale", a.scale())}
	if a.Causal {
		attributes = append(attributes, intAttribute("causal", 1))
	}
	if a.Local {
		attributes = append(attributes, intAttribute("window", e.shape.Window))
	}
	var buckets, forQueries, forKeys Value
	if r := a.Relative; r != nil {
		buckets, forQueries, forKeys = r.Buckets.table, e.bucketStrips(a, r.ForQueries), e.bucketStrips(a, r.ForKeys)
	}
	inputs := []Value{a.Query, a.Key, a.Value, e.lengths, a.Bias, buckets, forQueries, forKeys, a.Cos, a.Sin}
	return e.opOf(kernelDomain, "SequenceAttention", inputs, attributes...)
}

// withPlainHeads does what ONNX Runtime's attention cannot: it parts the queries, keys
// and values, rotates them, and gives each head of queries its own of keys and values.
func (e *Encoder) withPlainHeads(a SequenceAttention) SequenceAttention {
	size, kvHeads := a.Width/a.Heads, cmp.Or(a.KVHeads, a.Heads)
	kvWidth := kvHeads * size
	if joined := a.Query; a.Key == (Value{}) {
		a.Query, a.Key, a.Value = e.Columns(joined, 0, a.Width), e.Columns(joined, a.Width, kvWidth), e.Columns(joined, a.Width+kvWidth, kvWidth)
	}
	if a.Cos != (Value{}) {
		a.Query, a.Key = e.rotate(a.Query, a.Cos, a.Sin, a.Width), e.rotate(a.Key, a.Cos, a.Sin, kvWidth)
	}
	if kvHeads < a.Heads {
		sources := make([]int, a.Heads)
		for head := range sources {
			sources[head] = head / (a.Heads / kvHeads)
		}
		repeat := func(x Value) Value {
			return e.Reshape(e.op("Gather", []Value{e.Reshape(x, -1, kvHeads, size), e.ints(sources...)}, intAttribute("axis", 1)), -1, a.Width)
		}
		a.Key, a.Value = repeat(a.Key), repeat(a.Value)
	}
	return a
}

// canPack is false where CUDA's packed operator has no kernel, or only one that pads.
func (e *Encoder) canPack(a SequenceAttention) bool {
	size := a.Width / a.Heads
	return e.CUDA && e.Float != onnxpb.DataType_BFLOAT16 && !a.Causal && a.Relative == nil && size%8 == 0 && size <= largestCUDAHead
}

// maskedScore is added to the scores of padding. It is about the least that fp16 holds.
const maskedScore = -60000

func (e *Encoder) rotate(x, cos, sin Value, width int) Value {
	if e.widePositions == (Value{}) {
		e.widePositions = e.widePlaces(e.Positions)
	}
	return e.libraryRotate(x, e.widePositions, cos, sin, width)
}

// DistanceBias is for a shape that is Biased. The table is [heads, 2*reach+1], by
// the distance from query to key, which counts up to reach.
func (e *Encoder) DistanceBias(table weights.Tensor) Value { return e.biasAmong(e.columns, table) }

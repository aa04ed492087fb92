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
	Query, Key, Value Value
	Heads, Width      int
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
	switch {
	case e.Kernels:
		return e.attendWithKernel(a)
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
	inputs := []Value{a.Query, a.Key, a.Value, e.lengths, a.Bias}
	attributes := []*onnxpb.Attribute{intAttribute("heads", a.Heads), floatAttribute("scale", a.scale())}
	if a.Causal {
		attributes = append(attributes, intAttribute("causal", 1))
	}
	if a.Local {
		attributes = append(attributes, intAttribute("window", e.shape.Window))
	}
	if r := a.Relative; r != nil {
		inputs = append(inputs, r.Buckets.table, e.bucketStrips(a, r.ForQueries), e.bucketStrips(a, r.ForKeys))
	}
	return e.opOf(kernelDomain, "SequenceAttention", inputs, attributes...)
}

// canPack is false where CUDA's packed operator has no kernel, or only one that pads.
func (e *Encoder) canPack(a SequenceAttention) bool {
	size := a.Width / a.Heads
	return e.CUDA && e.Float != onnxpb.DataType_BFLOAT16 && !a.Causal && a.Relative == nil && size%8 == 0 && size <= largestCUDAHead
}

// maskedScore is added to the scores of padding. It is about the least that fp16 holds.
const maskedScore = -60000

// Rotate applies RoPE to each head of each row. The tables are [positions, half a head].
func (e *Encoder) Rotate(x, cos, sin Value, width int) Value {
	if e.Kernels {
		return e.opOf(kernelDomain, "Rotate", []Value{x, e.Positions, cos, sin})
	}
	// Each token passes for a sequence, since the operator takes none that is longer than its tables.
	if e.widePositions == (Value{}) {
		e.widePositions = e.op("Cast", []Value{e.Reshape(e.Positions, -1, 1)}, intAttribute("to", int(onnxpb.DataType_INT64)))
	}
	return e.Reshape(e.opOf(contribDomain, "RotaryEmbedding", []Value{e.Reshape(x, -1, 1, width), e.widePositions, cos, sin}), -1, width)
}

// DistanceBias is for a shape that is Biased. The table is [heads, 2*reach+1], by
// the distance from query to key, which counts up to reach.
func (e *Encoder) DistanceBias(table weights.Tensor) Value { return e.biasAmong(e.columns, table) }

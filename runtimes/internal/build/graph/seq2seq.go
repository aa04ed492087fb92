package graph

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// SourceDir holds an encoder-decoder's second graph, beside the decoder's. It takes one
// source as InputTokens and InputPositions, and stores the keys and values that each
// decoder layer attends to in the cache, by one row of InputBlocks or of InputSlots.
const SourceDir = "source"

// InputSourceLengths is an input of an encoder-decoder's decoder, int32 [rows].
const InputSourceLengths = "source_lengths"

// SourceEncoder builds the graph that encodes a source.
type SourceEncoder struct {
	*Builder
	// Tokens and Positions index rows. A spectrogram has neither.
	Tokens, Positions Value

	shape DecoderShape
	// places say where in the cache the source goes.
	places Value
	layer  int
}

// NewSourceEncoder declares the inputs.
func NewSourceEncoder(b *Builder, shape DecoderShape) *SourceEncoder {
	e := &SourceEncoder{Builder: b, shape: shape}
	if shape.SourceFrames == 0 {
		e.Tokens, e.Positions = b.indexInput(InputTokens, "tokens"), b.indexInput(InputPositions, "tokens")
	}
	if shape.Gathers(b.Target) {
		e.places = b.widePlaces(b.indexInput(InputSlots, 1, "tokens"))
	} else {
		e.places = b.indexInput(InputBlocks, 1, "width")
	}
	return e
}

// Attend lets every token see every other.
func (e *SourceEncoder) Attend(a Attention, width int) Value {
	if e.Kernels {
		return e.opOf(kernelDomain, "SequenceAttention", []Value{a.Query, a.Key, a.Value, {}, a.Bias}, intAttribute("heads", a.Heads), floatAttribute("scale", a.Scale))
	}
	inputs := []Value{e.Reshape(a.Query, 1, -1, width), e.Reshape(a.Key, 1, -1, width), e.Reshape(a.Value, 1, -1, width), {}, {}, a.Bias}
	return e.Reshape(e.opOf(contribDomain, "MultiHeadAttention", inputs, intAttribute("num_heads", a.Heads), floatAttribute("scale", a.Scale)), -1, width)
}

// DistanceBias is a bias for [SourceEncoder.Attend]. The table is [heads,
// 2*reach+1], by the distance from query to key, which counts up to reach.
func (e *SourceEncoder) DistanceBias(table weights.Tensor) Value {
	return e.biasAmong(e.Positions, table)
}

// biasAmong is [1, heads, positions, positions].
func (b *Builder) biasAmong(positions Value, table weights.Tensor) Value {
	return b.op("Unsqueeze", []Value{b.byDistance(table, b.distancesAmong(positions, table.Shape()[1]/2)), b.ints(0)})
}

// distancesAmong is [queries, keys]: how far ahead each key is, plus reach.
func (b *Builder) distancesAmong(positions Value, reach int) Value {
	return b.Add(b.op("Sub", []Value{b.Reshape(positions, 1, -1), b.Reshape(positions, -1, 1)}), b.int32(reach))
}

// Keep stores the next decoder layer's keys and values.
func (e *SourceEncoder) Keep(key, value Value) {
	past, present := e.declareCache(e.shape, e.layer)
	e.layer++
	if e.shape.Gathers(e.Target) {
		e.scatter(e.shape.headsOf(0), e.places, layerCache{key, value}, past, present)
		return
	}
	e.node(kernelDomain, "WriteCache", []Value{key, value, past.keys, past.values, e.places}, []Value{present.keys, present.values},
		intAttribute("bits", e.shape.cacheBits(e.Target)))
}

// byDistance looks distances up along a table's last axis, clamped to it.
func (b *Builder) byDistance(table weights.Tensor, distances Value) Value {
	axis := len(table.Shape()) - 1
	return b.op("Gather", []Value{b.Constant(table), b.clamp(distances, table.Shape()[axis]-1)}, intAttribute("axis", axis))
}

func (b *Builder) clamp(indices Value, last int) Value {
	return b.op("Max", []Value{b.op("Min", []Value{indices, b.int32(last)}), b.int32(0)})
}

func (b *Builder) transpose(x Value, axes ...int64) Value {
	return b.op("Transpose", []Value{x}, &onnxpb.Attribute{Name: new("perm"), Type: onnxpb.Attribute_INTS.Enum(), Ints: axes})
}

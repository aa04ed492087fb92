package graph

import (
	"strconv"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// SourceDir holds an encoder-decoder's second graph, beside the decoder's.
// It takes one source as InputTokens and InputPositions, both int32 [tokens],
// and gives the keys and values that each decoder layer attends to.
const SourceDir = "source"

// An encoder-decoder's decoder reads one token of each sequence in a run, and
// has these inputs too.
const (
	// InputLastSourcePositions is int32 [sequences]: each source's length less one.
	InputLastSourcePositions = "source_seqlens_k"
	// InputLongestSource is int32 [1].
	InputLongestSource = "source_total_sequence_length"
	// InputSourceTwins is int32 [sequences]: the first sequence with the same
	// source as each, so that a search's beams read one copy. Only a graph with
	// our own operators has it.
	InputSourceTwins = "source_twins"
)

// SourceName names a tensor that the source graph writes as [1, heads, tokens,
// head size], and that the decoder reads from a cache. They are numbered as in
// [CacheNames].
func SourceName(tensor int) string { return "source." + strconv.Itoa(tensor) }

// SourceEncoder builds the graph that encodes a source.
type SourceEncoder struct {
	*Builder
	// Tokens and Positions index rows.
	Tokens, Positions Value

	shape   DecoderShape
	tensors int
}

// NewSourceEncoder declares the inputs.
func NewSourceEncoder(b *Builder, shape DecoderShape) *SourceEncoder {
	return &SourceEncoder{
		Builder:   b,
		Tokens:    b.Input(InputTokens, onnxpb.DataType_INT32, "tokens"),
		Positions: b.Input(InputPositions, onnxpb.DataType_INT32, "tokens"),
		shape:     shape,
	}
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
	reach := table.Shape()[1] / 2
	distances := e.op("Sub", []Value{e.Reshape(e.Positions, 1, -1), e.Reshape(e.Positions, -1, 1)})
	bias := e.byDistance(table, e.Add(distances, e.int32(reach)))
	return e.op("Unsqueeze", []Value{bias, e.ints(0)})
}

// Keep outputs the next decoder layer's keys and values.
func (e *SourceEncoder) Keep(key, value Value) {
	for _, rows := range []Value{key, value} {
		byHead := e.transpose(e.Reshape(rows, 1, -1, e.shape.KVHeads, e.shape.HeadSize), 0, 2, 1, 3)
		e.Output(SourceName(e.tensors), byHead, e.Float, 1, e.shape.KVHeads, "tokens", e.shape.HeadSize)
		e.tensors++
	}
}

// DistanceBias is a bias for [Decoder.Attend]. The table is [heads, reach+1],
// by how far back the key is.
func (d *Decoder) DistanceBias(table weights.Tensor) Value {
	// Range takes a vector of one. Reshaping it would send it to the GPU and back.
	keys := d.op("Range", []Value{d.int32(0), d.longest, d.int32(1)})
	distances := d.op("Sub", []Value{d.Reshape(d.Positions, -1, 1, 1), keys})
	return d.transpose(d.byDistance(table, distances), 1, 0, 2, 3)
}

// AttendToSource adds the attention to the source of the layer that last attended.
func (d *Decoder) AttendToSource(query Value, scale float64) Value {
	if d.source == nil {
		d.source = &sourceInputs{
			lastPositions: d.Input(InputLastSourcePositions, onnxpb.DataType_INT32, "sequences"),
			longest:       d.Input(InputLongestSource, onnxpb.DataType_INT32, 1),
		}
	}
	var cache cacheValues
	for tensor := range 2 {
		name := SourceName(2*(d.layer-1) + tensor)
		d.addCache(&cache, name, name+UnchangedSuffix, "source_capacity")
	}
	a := Attention{Query: query, Heads: d.shape.KVHeads, Scale: scale}
	if d.Kernels {
		if d.source.twins == (Value{}) {
			d.source.twins = d.Input(InputSourceTwins, onnxpb.DataType_INT32, "sequences")
		}
		return d.cachedAttention(a, cache, d.source.lastPositions, d.source.twins)
	}
	if a.Query = d.op("Reshape", []Value{query, d.bySequence}); d.source.none == (Value{}) {
		d.source.none = d.op("Slice", []Value{a.Query, d.ints(0), d.ints(0), d.ints(1)})
	}
	// With no new keys, the operator only reads its cache, each row to its own length.
	a.Key, a.Value = d.source.none, d.source.none
	return d.groupQueryAttention(a, cache, d.source.lastPositions, d.source.longest)
}

// UnchangedSuffix names the decoder's output for each [SourceName]. Unless it is
// bound to the same memory, every step copies the source.
const UnchangedSuffix = ".unchanged"

// sourceInputs are shared by every layer's attention to the source.
type sourceInputs struct{ lastPositions, longest, none, twins Value }

// byDistance looks distances up along a table's second axis, clamped to it.
func (b *Builder) byDistance(table weights.Tensor, distances Value) Value {
	distances = b.op("Max", []Value{b.op("Min", []Value{distances, b.int32(table.Shape()[1] - 1)}), b.int32(0)})
	return b.op("Gather", []Value{b.Constant(table), distances}, intAttribute("axis", 1))
}

func (b *Builder) transpose(x Value, axes ...int64) Value {
	return b.op("Transpose", []Value{x}, &onnxpb.Attribute{Name: new("perm"), Type: onnxpb.Attribute_INTS.Enum(), Ints: axes})
}

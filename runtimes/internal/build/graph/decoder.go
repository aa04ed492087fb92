package graph

import (
	"slices"
	"strconv"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// A decoder graph runs one step: several sequences with one new token each, or
// one sequence with many. These are its inputs and outputs.
const (
	// InputTokens is int32 [sequences, new tokens].
	InputTokens = "input_ids"
	// InputPositions is int32 [tokens]: each token's place in its sequence.
	InputPositions = "position_ids"
	// InputLastPositions is int32 [sequences]: each one's last new position.
	InputLastPositions = "seqlens_k"
	// InputLongest is int32 [1]: the longest sequence's length after the step.
	InputLongest = "total_sequence_length"
	// InputWanted is int32 [wanted]: the tokens, by row, that need logits.
	InputWanted = "wanted"
	// OutputLogits is float32 [wanted, vocabulary].
	OutputLogits = "logits"
)

// CacheNames names one of the cache's tensors as an input and as an output.
// Layer n has tensors 2n (keys) and 2n+1 (values), each [sequences, heads,
// capacity, head size]. Bound to the same memory, it is updated in place.
func CacheNames(tensor int) (past, present string) {
	suffix := strconv.Itoa(tensor/2) + [...]string{".key", ".value"}[tensor%2]
	return "past." + suffix, "present." + suffix
}

// DecoderShape is the sizes that whoever runs a decoder graph must know.
type DecoderShape struct {
	Layers, KVHeads, HeadSize int
	Vocabulary                int
	// Context is the number of positions that the model was made for.
	Context int
	// SourceContext is the same for the source. It is 0 unless the model is an
	// encoder-decoder.
	SourceContext int
}

// Decoder builds the parts of a graph that every decoder has.
type Decoder struct {
	*Builder
	// Tokens, Positions and Wanted index rows.
	Tokens, Positions, Wanted Value

	shape                  DecoderShape
	lastPositions, longest Value
	// bySequence is the shape [sequences, new tokens, -1].
	bySequence Value
	layer      int
	source     *sourceInputs
}

// NewDecoder declares a decoder's inputs.
func NewDecoder(b *Builder, shape DecoderShape) *Decoder {
	const index = onnxpb.DataType_INT32
	tokens := b.Input(InputTokens, index, "sequences", "new_tokens")
	return &Decoder{
		Builder:       b,
		Tokens:        b.Reshape(tokens, -1),
		Positions:     b.Input(InputPositions, index, "tokens"),
		Wanted:        b.Input(InputWanted, index, "wanted"),
		shape:         shape,
		lastPositions: b.Input(InputLastPositions, index, "sequences"),
		longest:       b.Input(InputLongest, index, 1),
		bySequence:    b.op("Concat", []Value{b.op("Shape", []Value{tokens}), b.ints(-1)}, intAttribute("axis", 0)),
	}
}

// Attention is one layer's self-attention.
type Attention struct {
	// Query holds the keys and values too, side by side, when those are omitted.
	Query, Key, Value Value
	Heads             int
	// Scale multiplies the scores.
	Scale float64
	// Window is how many tokens each one sees, itself included; 0 is all.
	Window int
	// Cos and Sin are the rotary tables, [positions, head size / 2], if any.
	Cos, Sin Value
	// Bias is added to the scores, if given.
	Bias Value
}

// Attend adds the next layer's causal attention and its cache.
func (d *Decoder) Attend(a Attention) Value {
	var cache cacheValues
	for tensor := range 2 {
		past, present := CacheNames(2*d.layer + tensor)
		d.addCache(&cache, past, present, "capacity")
	}
	d.layer++
	if d.Kernels {
		return d.cachedAttention(a, cache, d.lastPositions, Value{}, intAttribute("causal", 1), intAttribute("window", a.Window))
	}
	var attributes []*onnxpb.Attribute
	if a.Window > 0 {
		attributes = append(attributes, intAttribute("local_window_size", a.Window))
	}
	if a.Cos != (Value{}) {
		attributes = append(attributes, intAttribute("do_rotary", 1))
	}
	for _, input := range []*Value{&a.Query, &a.Key, &a.Value} {
		if *input != (Value{}) {
			*input = d.op("Reshape", []Value{*input, d.bySequence})
		}
	}
	return d.groupQueryAttention(a, cache, d.lastPositions, d.longest, attributes...)
}

// cacheValues are one layer's keys and values, before a step and after.
type cacheValues struct{ inputs, outputs []Value }

func (d *Decoder) addCache(cache *cacheValues, input, output, capacity string) {
	dims := []Dim{"sequences", d.shape.KVHeads, capacity, d.shape.HeadSize}
	cache.inputs, cache.outputs = append(cache.inputs, d.Input(input, d.Float, dims...)), append(cache.outputs, Value{output})
	d.graph.Output = append(d.graph.Output, valueInfo(output, d.Float, dims))
}

func (d *Decoder) cachedAttention(a Attention, cache cacheValues, lastPositions, twins Value, attributes ...*onnxpb.Attribute) Value {
	attended := d.newValue("attention")
	d.node(kernelDomain, "CachedAttention",
		slices.Concat([]Value{a.Query, a.Key, a.Value}, cache.inputs, []Value{lastPositions, a.Cos, a.Sin, a.Bias, twins}),
		append([]Value{attended}, cache.outputs...),
		append(attributes, intAttribute("heads", a.Heads), floatAttribute("scale", a.Scale))...)
	return attended
}

// groupQueryAttention takes its queries, keys and values by sequence.
func (d *Decoder) groupQueryAttention(a Attention, cache cacheValues, lastPositions, longest Value, attributes ...*onnxpb.Attribute) Value {
	attended := d.newValue("attention")
	d.node(contribDomain, "GroupQueryAttention",
		slices.Concat([]Value{a.Query, a.Key, a.Value}, cache.inputs, []Value{lastPositions, longest, a.Cos, a.Sin, {}, a.Bias}),
		append([]Value{attended}, cache.outputs...),
		append(attributes, intAttribute("num_heads", a.Heads), intAttribute("kv_num_heads", d.shape.KVHeads), floatAttribute("scale", a.Scale))...)
	return d.Reshape(attended, -1, a.Heads*d.shape.HeadSize)
}

// TiedTable is a [Builder.Table] that will be the head too, and is stored only once if it can be.
func (d *Decoder) TiedTable(tensor weights.Tensor) Value {
	if !d.Kernels || d.quantizes(tensor) {
		return d.Table(tensor)
	}
	table := d.floatPanels(tensor)
	d.tables[table], d.paneled[table] = tensor, true
	return table
}

// Narrow drops the rows that need no logits, once the last layer has attended.
// Before that it returns x as it is.
func (d *Decoder) Narrow(x Value) Value {
	if d.layer < d.shape.Layers {
		return x
	}
	return d.Rows(x, d.Wanted)
}

// Logits ends the graph.
func (d *Decoder) Logits(logits Value) {
	d.Output(OutputLogits, d.Float32(logits), onnxpb.DataType_FLOAT, "wanted", d.shape.Vocabulary)
}

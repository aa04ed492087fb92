package graph

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// These are the inputs of attention that reads the cache where it lies.
const (
	// InputRowStarts is int32 [rows+1]: where each row's tokens start, and the last one's end.
	InputRowStarts = "cumulative_sequence_length"
	// InputPastLengths is int32 [rows]: how many tokens each row has in the cache.
	InputPastLengths = "past_seqlens"
	// InputWantedStarts and InputUnwantedLengths are the same two, as if the tokens
	// that need no logits were in the past.
	InputWantedStarts    = "wanted_starts"
	InputUnwantedLengths = "unwanted_lengths"
	// InputBlocks is int32 [rows, width]: each row's blocks, in order.
	InputBlocks = "block_table"
	// InputSourceBlocks is the same for each row's source.
	InputSourceBlocks = "source_block_table"
	// InputBounds is int32 [3]: an upper bound on a row's new tokens, then an upper
	// and a lower one on the longest row's length. CUDA sizes its launches by them.
	InputBounds = "attention_metadata"
)

// pagedAttention is one operator for each layer: ours, or CUDA's.
type pagedAttention struct {
	*Builder
	shape                                  DecoderShape
	rowStarts, pastLengths, blocks, bounds Value
	wantedStarts, unwantedLengths          Value
	sourceLengths, sourceBlocks            Value
}

func newPagedAttention(b *Builder, shape DecoderShape) *pagedAttention {
	return &pagedAttention{
		Builder:         b,
		shape:           shape,
		rowStarts:       b.indexInput(InputRowStarts, "rows_and_one"),
		pastLengths:     b.indexInput(InputPastLengths, "rows"),
		wantedStarts:    b.indexInput(InputWantedStarts, "rows_and_one"),
		unwantedLengths: b.indexInput(InputUnwantedLengths, "rows"),
		blocks:          b.indexInput(InputBlocks, "rows", "width"),
		bounds:          b.indexInput(InputBounds, 3),
		sourceLengths:   b.indexInput(InputSourceLengths, "rows"),
		sourceBlocks:    b.indexInput(InputSourceBlocks, "rows", "source_width"),
	}
}

func (p *pagedAttention) attend(a Attention, past, present layerCache) Value {
	attended := p.newValue("attention")
	inputs := []Value{a.Query, a.Key, a.Value, past.keys, past.values, p.rowStarts, p.pastLengths, p.blocks, a.Cos, a.Sin}
	outputs := []Value{attended, present.keys, present.values}
	if p.Kernels {
		p.node(kernelDomain, "PagedAttention", append(inputs, a.Bias), outputs, p.causalAttributes(a)...)
		return attended
	}
	attributes := []*onnxpb.Attribute{
		intAttribute("num_heads", a.Heads), intAttribute("kv_num_heads", a.kv.Count), floatAttribute("scale", a.Scale),
	}
	if a.Window > 0 {
		attributes = append(attributes, intAttribute("local_window_size", a.Window))
	}
	if a.Cos != (Value{}) {
		attributes = append(attributes, intAttribute("do_rotary", 1))
	}
	const boundsInput = 16
	inputs = append(inputs, make([]Value, boundsInput-len(inputs))...)
	p.node(contribDomain, "PagedAttention", append(inputs, p.bounds), outputs, attributes...)
	return attended
}

// attendAgain has CUDA's operator store the same keys and values over again, since it cannot do without.
func (p *pagedAttention) attendAgain(a Attention, cache layerCache) Value {
	if !p.Kernels {
		return p.attend(a, cache, layerCache{})
	}
	inputs := []Value{a.Query, {}, {}, cache.keys, cache.values, p.wantedStarts, p.unwantedLengths, p.blocks, a.Cos, a.Sin}
	return p.opOf(kernelDomain, "PagedAttention", inputs, p.causalAttributes(a)...)
}

func (p *pagedAttention) attendToSource(query Value, scale float64, cache layerCache) Value {
	return p.opOf(kernelDomain, "PagedAttention", []Value{query, {}, {}, cache.keys, cache.values, p.rowStarts, p.sourceLengths, p.sourceBlocks},
		p.kernelAttributes(p.shape.KVHeads, scale)...)
}

func (p *pagedAttention) causalAttributes(a Attention) []*onnxpb.Attribute {
	return append(p.kernelAttributes(a.Heads, a.Scale), intAttribute("causal", 1), intAttribute("window", a.Window))
}

func (p *pagedAttention) kernelAttributes(heads int, scale float64) []*onnxpb.Attribute {
	return []*onnxpb.Attribute{intAttribute("heads", heads), floatAttribute("scale", scale), intAttribute("bits", p.shape.cacheBits(p.Target))}
}

func (p *pagedAttention) distanceBias(table weights.Tensor) Value { return p.Constant(table) }

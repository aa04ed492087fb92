package graph

import (
	"math"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// An encoder graph reads whole sequences of any lengths, end to end, and keeps
// no cache. Only its plain attention pads them. InputTokens and InputPositions are int32
// [tokens] here; InputWanted picks the rows that its head reads.
const (
	// InputTypes is int32 [tokens]: which text of a pair each token is from.
	InputTypes = "token_type_ids"
	// InputLengths is int32 [sequences].
	InputLengths = "lengths"
	// InputGrid is int32 [sequences, longest]: the row of each token. Padding
	// repeats a row of its own sequence, so that a NaN stays in its sequence.
	InputGrid = "grid"
	// InputCells is int32 [tokens]: each token's place in the flattened grid.
	InputCells = "cells"
	// InputOffsets is int32 [sequences, longest]: InputCells, and then the cells of the
	// padding. Packed attention reads it, and [InputRowStarts].
	InputOffsets = "token_offset"
	// InputShares is float32 [sequences, 1, longest]: each token's share of
	// its sequence's mean. Only a graph that ends in a mean has it.
	InputShares = "shares"
	// OutputRows is float32 [wanted, width], or [sequences, width] for a mean.
	OutputRows = "rows"
)

// EncoderShape is what whoever runs an encoder graph must know.
type EncoderShape struct {
	Vocabulary, TokenTypes int
	// Context is the most tokens that a sequence may have.
	Context int
	// Width is the size of a row of the output.
	Width int
	// Mean says that the wanted rows of each sequence are averaged into one.
	Mean bool
	// ReadsLast says that a head over whole sequences reads the last token, not the first.
	ReadsLast bool
	// FirstPosition is the position of a sequence's first token.
	FirstPosition int
	// SkipsPadding gives the token whose id is FirstPosition-1, which is
	// RoBERTa's padding, that position too, and does not count it.
	SkipsPadding bool
}

// Encoder builds the parts of a graph that every encoder has.
type Encoder struct {
	*Builder
	// Tokens, Types and Positions index rows.
	Tokens, Types, Positions Value

	shape                        EncoderShape
	lengths, grid, cells, wanted Value
	offsets, starts              Value
}

// NewEncoder declares an encoder's inputs.
func NewEncoder(b *Builder, shape EncoderShape) *Encoder {
	const index = onnxpb.DataType_INT32
	return &Encoder{
		Builder:   b,
		Tokens:    b.Input(InputTokens, index, "tokens"),
		Types:     b.Input(InputTypes, index, "tokens"),
		Positions: b.Input(InputPositions, index, "tokens"),
		shape:     shape,
		lengths:   b.Input(InputLengths, index, "sequences"),
		grid:      b.Input(InputGrid, index, "sequences", "longest"),
		cells:     b.Input(InputCells, index, "tokens"),
		wanted:    b.Input(InputWanted, index, "wanted"),
		offsets:   b.Input(InputOffsets, index, "sequences", "longest"),
		starts:    b.Input(InputRowStarts, index, "sequences_and_one"),
	}
}

// ShiftedTokens moves each sequence's tokens one place on, behind start. The
// first position must be 0.
func (e *Encoder) ShiftedTokens(start int) Value {
	first := e.Reshape(e.int32(start), 1)
	allButLast := e.op("Slice", []Value{e.Tokens, e.ints(0), e.ints(-1)})
	shifted := e.op("Concat", []Value{first, allButLast}, intAttribute("axis", 0))
	return e.op("Where", []Value{e.op("Equal", []Value{e.Positions, e.int32(0)}), first, shifted})
}

// Project applies layers of one size to x.
func (e *Encoder) Project(x Value, layers ...Linear) []Value {
	parts := make([]Value, len(layers))
	if e.Kernels { // Splitting one product would cost more than it saves.
		for i, layer := range layers {
			parts[i] = e.Linear(x, layer)
		}
		return parts
	}
	for i := range parts {
		parts[i] = e.newValue("part")
	}
	e.node("", "Split", []Value{e.Linear(x, Fuse(layers...))}, parts, intAttribute("axis", 1), intAttribute("num_outputs", len(parts)))
	return parts
}

// SequenceAttention is attention among the tokens of each whole sequence.
type SequenceAttention struct {
	Query, Key, Value Value
	Heads, Width      int
	// Causal hides from each token those that follow it.
	Causal bool
}

// Attend adds one layer's attention, scaled by the root of the head size.
func (e *Encoder) Attend(a SequenceAttention) Value {
	scale := floatAttribute("scale", 1/math.Sqrt(float64(a.Width/a.Heads)))
	if e.Kernels {
		attributes := []*onnxpb.Attribute{intAttribute("heads", a.Heads), scale}
		if a.Causal {
			attributes = append(attributes, intAttribute("causal", 1))
		}
		return e.opOf(kernelDomain, "SequenceAttention", []Value{a.Query, a.Key, a.Value, e.lengths}, attributes...)
	}
	if e.canPack(a) {
		if e.probePacked(a.Heads, a.Width); !e.PlainAttention {
			return e.opOf(contribDomain, "PackedMultiHeadAttention", []Value{a.Query, a.Key, a.Value, {}, e.offsets, e.starts}, intAttribute("num_heads", a.Heads), scale)
		}
	}
	attributes := []*onnxpb.Attribute{intAttribute("num_heads", a.Heads), floatAttribute("mask_filter_value", maskedScore)}
	inputs := []Value{e.Rows(a.Query, e.grid), e.Rows(a.Key, e.grid), e.Rows(a.Value, e.grid)}
	if a.Causal {
		// Padding comes last, so it is hidden already.
		attributes = append(attributes, intAttribute("unidirectional", 1))
	} else {
		inputs = append(inputs, Value{}, e.lengths)
	}
	return e.Rows(e.Reshape(e.opOf(contribDomain, "MultiHeadAttention", inputs, attributes...), -1, a.Width), e.cells)
}

// canPack is false where CUDA's packed operator has no kernel, or only one that pads.
func (e *Encoder) canPack(a SequenceAttention) bool {
	size := a.Width / a.Heads
	return e.CUDA && e.Float != onnxpb.DataType_BFLOAT16 && !a.Causal && size%8 == 0 && size <= largestCUDAHead
}

// maskedScore is added to the scores of padding. It is about the least that fp16 holds.
const maskedScore = -60000

// Narrow drops the rows that the head does not read. Call it on the last
// layer's residual stream and attention, since the rest works row by row.
func (e *Encoder) Narrow(x Value) Value {
	if e.shape.Mean {
		return x
	}
	return e.Rows(x, e.wanted)
}

// Finish ends the graph.
func (e *Encoder) Finish(rows Value) {
	rows = e.Float32(rows)
	if e.shape.Mean {
		shares := e.Input(InputShares, onnxpb.DataType_FLOAT, "sequences", 1, "longest")
		rows = e.Reshape(e.op("MatMul", []Value{shares, e.Rows(rows, e.grid)}), -1, e.shape.Width)
	}
	e.Output(OutputRows, rows, onnxpb.DataType_FLOAT, "rows", e.shape.Width)
}

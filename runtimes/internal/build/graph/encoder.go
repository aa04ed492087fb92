package graph

import "github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"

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
	// InputColumns is int32 [longest], and counts from 0. Only a graph that is Biased has it.
	InputColumns = "columns"
	// InputShares is float32 [sequences, 1, longest]: each token's share of
	// its sequence's mean. Only a graph that takes a mean has it.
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
	// Padding, unless nil, is a token that such a head passes over, wherever it came from.
	Padding *int32
	// FirstPosition is the position of a sequence's first token.
	FirstPosition int
	// SkipsPadding gives the token whose id is FirstPosition-1, which is
	// RoBERTa's padding, that position too, and does not count it.
	SkipsPadding bool
	// Window, unless 0, is that of the local layers: a token sees those that are fewer than so many places away.
	Window int
	// PatchValues, unless 0, is the size of a row of [InputPatches].
	PatchValues int
	// Biased says that scores have a term for the distance from query to key.
	Biased bool
}

// Encoder builds the parts of a graph that every encoder has.
type Encoder struct {
	*Builder
	// Tokens, Types and Positions index rows.
	Tokens, Types, Positions Value

	shape                        EncoderShape
	lengths, grid, cells, wanted Value
	offsets, starts              Value
	// Only some encoders have these.
	columns, shares, widePositions Value
	bands                          bands
}

// NewEncoder declares an encoder's inputs.
func NewEncoder(b *Builder, shape EncoderShape) *Encoder {
	const index = onnxpb.DataType_INT32
	e := &Encoder{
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
	if shape.Biased {
		e.columns = b.Input(InputColumns, index, "longest")
	}
	if shape.Window > 0 {
		e.bands = newBands(b)
	}
	return e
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

// Narrow drops the rows that the head does not read. Call it on the last
// layer's residual stream and attention, since the rest works row by row.
func (e *Encoder) Narrow(x Value) Value {
	if e.shape.Mean {
		return x
	}
	return e.Rows(x, e.wanted)
}

// Average makes one row of each sequence's, for a shape whose Mean is followed by a head.
func (e *Encoder) Average(rows Value, width int) Value { return e.FromFloat32(e.mean(rows, width)) }

func (e *Encoder) mean(rows Value, width int) Value {
	e.shares = e.Input(InputShares, onnxpb.DataType_FLOAT, "sequences", 1, "longest")
	if e.Kernels {
		return e.opOf(kernelDomain, "Mean", []Value{rows, e.lengths, e.shares})
	}
	return e.Reshape(e.op("MatMul", []Value{e.shares, e.Rows(e.Float32(rows), e.grid)}), -1, width)
}

// FinishInFloat32 ends the graph with a head that is float32 whatever the target.
func (e *Encoder) FinishInFloat32(x Value, head func(Value) Value) {
	x = e.Float32(x)
	e.Output(OutputRows, e.InFloat32(func() Value { return head(x) }), onnxpb.DataType_FLOAT, "rows", e.shape.Width)
}

// Finish ends the graph.
func (e *Encoder) Finish(rows Value) {
	if e.shape.Mean && e.shares == (Value{}) {
		rows = e.mean(rows, e.shape.Width)
	} else {
		rows = e.Float32(rows)
	}
	e.Output(OutputRows, rows, onnxpb.DataType_FLOAT, "rows", e.shape.Width)
}

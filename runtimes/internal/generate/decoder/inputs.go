package decoder

import (
	"math/bits"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
)

// batch is the rows of one run.
type batch struct {
	rows      []engine.Row
	blockSize int
	// shortContext is the shape's.
	shortContext int
	// needsLogits is for operators that may refuse an empty tensor: the run wants a token anyway.
	needsLogits bool
	// bucketed rounds the longest row up to a number of blocks that is a power of two.
	bucketed bool
}

// input is one of a graph's int32 inputs.
type input struct {
	name string
	// fill appends the input's values for a batch.
	fill func(batch, []int32) []int32
	// isMatrix says that the values are as many for each row, and have that shape.
	isMatrix bool
}

// inputs are all that a graph may have, beside the cache.
var inputs = []input{
	{graph.InputTokens, batch.tokens, false},
	{graph.InputPositions, batch.positions, false},
	{graph.InputRotaryRows, batch.rotaryRows, false},
	{graph.InputWanted, batch.wanted, false},
	{graph.InputAdapters, batch.adapters, false},
	{graph.InputRowStarts, batch.rowStarts, false},
	{graph.InputPastLengths, batch.pastLengths, false},
	{graph.InputWantedStarts, batch.wantedStarts, false},
	{graph.InputUnwantedLengths, batch.unwantedLengths, false},
	{graph.InputStateSlots, batch.stateSlots, false},
	{graph.InputBounds, batch.bounds, false},
	{graph.InputBlocks, stretch(ownTokens).blocks, true},
	{graph.InputSlots, batch.slots, true},
	{graph.InputKeySlots, batch.keySlots, true},
	{graph.InputKeyPositions, batch.keyPositions, false},
	{graph.InputSourceLengths, batch.sourceLengths, false},
	{graph.InputSourceBlocks, stretch(sourceTokens).blocks, true},
	{graph.InputSourceSlots, batch.sourceSlots, true},
}

func appendCount(values []int32, start, count int) []int32 {
	for i := range count {
		values = append(values, int32(start+i))
	}
	return values
}

func (b batch) tokens(values []int32) []int32 {
	for _, row := range b.rows {
		values = append(values, row.Tokens...)
	}
	return values
}

func (b batch) positions(values []int32) []int32 {
	for _, row := range b.rows {
		values = appendCount(values, row.Past, len(row.Tokens))
	}
	return values
}

func (b batch) rotaryRows(values []int32) []int32 {
	for _, row := range b.rows {
		first := row.Past
		if row.Long || row.Past+len(row.Tokens) > b.shortContext {
			first += b.shortContext
		}
		values = appendCount(values, first, len(row.Tokens))
	}
	return values
}

func countWanted(rows []engine.Row) (count int) {
	for _, row := range rows {
		count += row.Wanted
	}
	return count
}

func (b batch) wanted(values []int32) []int32 {
	if b.needsLogits && countWanted(b.rows) == 0 {
		return append(values, 0)
	}
	end := 0
	for _, row := range b.rows {
		end += len(row.Tokens)
		values = appendCount(values, end-row.Wanted, row.Wanted)
	}
	return values
}

func (b batch) rowStarts(values []int32) []int32 {
	var start int32
	for _, row := range b.rows {
		values = append(values, start)
		start += int32(len(row.Tokens))
	}
	return append(values, start)
}

func (b batch) pastLengths(values []int32) []int32 {
	for _, row := range b.rows {
		values = append(values, int32(row.Past))
	}
	return values
}

func (b batch) wantedStarts(values []int32) []int32 {
	var start int32
	for _, row := range b.rows {
		values = append(values, start)
		start += int32(row.Wanted)
	}
	return append(values, start)
}

func (b batch) unwantedLengths(values []int32) []int32 {
	for _, row := range b.rows {
		values = append(values, int32(row.Past+len(row.Tokens)-row.Wanted))
	}
	return values
}

func (b batch) stateSlots(values []int32) []int32 {
	for _, row := range b.rows {
		values = append(values, row.StateSlot)
	}
	return values
}

func (b batch) sourceLengths(values []int32) []int32 {
	for _, row := range b.rows {
		values = append(values, int32(len(row.Source)))
	}
	return values
}

func (b batch) bounds(values []int32) []int32 {
	most, longest := 0, int32(stretch(ownTokens).longest(b))
	for _, row := range b.rows {
		most = max(most, len(row.Tokens))
	}
	if b.bucketed { // They must hold for every step of the bucket.
		return append(values, int32(most), longest, longest/2&^int32(b.blockSize-1)+1)
	}
	return append(values, int32(most), longest, longest)
}

// keys is the longest row's length, padded as CUDA's fused attention needs the rows of a bias to be.
func (b batch) keys() int { return (stretch(ownTokens).longest(b) + 7) &^ 7 }

func (b batch) keyPositions(values []int32) []int32 { return appendCount(values, 0, b.keys()) }

func (b batch) keySlots(values []int32) []int32 { return stretch(ownTokens).slots(b, values, b.keys()) }

func (b batch) sourceSlots(values []int32) []int32 {
	source := stretch(sourceTokens)
	return source.slots(b, values, source.longest(b))
}

func (b batch) slot(table []int32, position int) int32 {
	return table[position/b.blockSize]*int32(b.blockSize) + int32(position%b.blockSize)
}

func (b batch) slots(values []int32) []int32 {
	for _, row := range b.rows {
		for i := range row.Tokens {
			values = append(values, b.slot(row.Blocks, row.Past+i))
		}
	}
	return values
}

// stretch picks tokens that a row attends to: their table, and how many they are.
type stretch func(*engine.Row) (table []int32, length int)

func ownTokens(row *engine.Row) ([]int32, int)    { return row.Blocks, row.Past + len(row.Tokens) }
func sourceTokens(row *engine.Row) ([]int32, int) { return row.SourceBlocks, len(row.Source) }

func (s stretch) longest(b batch) (longest int) {
	for i := range b.rows {
		_, length := s(&b.rows[i])
		longest = max(longest, length)
	}
	if b.bucketed && longest > 0 {
		return b.blockSize << bits.Len(uint((longest-1)/b.blockSize))
	}
	return longest
}

// blocks pads each row with its last one.
func (s stretch) blocks(b batch, values []int32) []int32 {
	width := kv.Blocks(s.longest(b), b.blockSize)
	for i := range b.rows {
		table, _ := s(&b.rows[i])
		for column := range width {
			values = append(values, table[min(column, len(table)-1)])
		}
	}
	return values
}

// slots pads each row with its last one.
func (s stretch) slots(b batch, values []int32, width int) []int32 {
	for i := range b.rows {
		table, length := s(&b.rows[i])
		for position := range width {
			values = append(values, b.slot(table, min(position, length-1)))
		}
	}
	return values
}

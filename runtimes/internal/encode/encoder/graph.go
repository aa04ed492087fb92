package encoder

import (
	"context"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	v2 "github.com/ortserve/ortserve/v2"
)

// Graph is the [Model] of a graph that package graph built.
type Graph struct {
	Session *ort.Session
	Shape   graph.EncoderShape
}

// Run implements [Model].
func (g Graph) Run(ctx context.Context, batch []Sequence) ([][]float32, error) {
	longest, total := measure(batch)
	if g.Shape.Biased {
		longest = alignedForBias(longest)
	}
	tokens, types, positions := make([]int32, 0, total), make([]int32, 0, total), make([]int32, 0, total)
	cells, grid := make([]int32, 0, total), make([]int32, 0, len(batch)*longest)
	var lengths, wanted, padding []int32
	starts := []int32{0}
	var shares []float32
	if g.Shape.Mean {
		shares = make([]float32, len(batch)*longest)
	}
	for n, s := range batch {
		firstRow := int32(len(tokens))
		tokens, types, positions = append(tokens, s.IDs...), append(types, s.Types...), g.appendPositions(positions, s.IDs)
		lengths, starts = append(lengths, int32(len(s.IDs))), append(starts, int32(len(tokens)))
		for i := range longest {
			if cell := int32(n*longest + i); i < len(s.IDs) {
				cells = append(cells, cell)
			} else {
				padding = append(padding, cell)
			}
			grid = append(grid, firstRow+int32(min(i, len(s.IDs)-1)))
		}
		for i := range s.Rows() {
			wanted = append(wanted, firstRow+s.position(i))
			if g.Shape.Mean {
				shares[n*longest+int(s.position(i))] = 1 / float32(s.Rows())
			}
		}
	}

	vector := func(name string, values []int32) v2.Tensor {
		return v2.NewTensor(name, []int64{int64(len(values))}, values)
	}
	inputs := []v2.Tensor{
		vector(graph.InputTokens, tokens), vector(graph.InputTypes, types), vector(graph.InputPositions, positions),
		vector(graph.InputLengths, lengths), vector(graph.InputCells, cells), vector(graph.InputWanted, wanted),
		v2.NewTensor(graph.InputGrid, []int64{int64(len(batch)), int64(longest)}, grid),
		vector(graph.InputRowStarts, starts),
		v2.NewTensor(graph.InputOffsets, []int64{int64(len(batch)), int64(longest)}, slices.Concat(cells, padding)),
	}
	if g.Shape.Mean {
		inputs = append(inputs, v2.NewTensor(graph.InputShares, []int64{int64(len(batch)), 1, int64(longest)}, shares))
	}
	if g.Shape.Biased {
		columns := make([]int32, longest)
		for i := range columns {
			columns[i] = int32(i)
		}
		inputs = append(inputs, vector(graph.InputColumns, columns))
	}
	if size := g.Shape.PatchValues; size > 0 {
		patches := make([]float32, 0, len(batch)*len(batch[0].Patches))
		for _, s := range batch {
			patches = append(patches, s.Patches...)
		}
		inputs = append(inputs, v2.NewTensor(graph.InputPatches, []int64{int64(len(patches) / size), int64(size)}, patches))
	}
	if g.Shape.Window > 0 {
		inputs = append(inputs, bandInputs(batch, g.Shape.Window)...)
	}
	outputs, err := g.Session.Run(ctx, inputs, []string{graph.OutputRows})
	if err != nil {
		return nil, err
	}
	values, err := v2.Values[float32](outputs[0])
	if err != nil {
		return nil, err
	}
	results := make([][]float32, len(batch))
	for n, s := range batch {
		size := g.Shape.Width
		if !g.Shape.Mean {
			size *= s.Rows()
		}
		results[n], values = values[:size:size], values[size:]
	}
	return results, nil
}

func (g Graph) appendPositions(positions, ids []int32) []int32 {
	next := int32(g.Shape.FirstPosition)
	padding := next - 1
	for _, id := range ids {
		if g.Shape.SkipsPadding && id == padding {
			positions = append(positions, padding)
		} else {
			positions = append(positions, next)
			next++
		}
	}
	return positions
}

func measure(batch []Sequence) (longest, total int) {
	for _, s := range batch {
		longest, total = max(longest, len(s.IDs)), total+len(s.IDs)
	}
	return longest, total
}

// Rows counts the wanted positions.
func (s Sequence) Rows() int {
	if s.Wanted == nil {
		return len(s.IDs)
	}
	return len(s.Wanted)
}

// position is where the wanted row comes from.
func (s Sequence) position(row int) int32 {
	if s.Wanted == nil {
		return int32(row)
	}
	return s.Wanted[row]
}

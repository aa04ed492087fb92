package encoder

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	v2 "github.com/ortserve/ortserve/v2"
)

// CUDA's fused attention takes a bias only if its rows are a multiple of this long.
const biasAlignment = 16

func alignedForBias(length int) int {
	return (length + biasAlignment - 1) / biasAlignment * biasAlignment
}

// bandInputs cuts each sequence into bands, whose keys reach one band further on each side.
func bandInputs(batch []Sequence, window int) []v2.Tensor {
	longest, _ := measure(batch)
	size := alignedForBias(max(window-1, 1))
	margin := size
	// One band for each sequence then has no more keys.
	if longest <= 3*size {
		size, margin = alignedForBias(longest), 0
	}
	var queries, keys, places, cells []int32
	firstRow := 0
	for _, s := range batch {
		row := func(position int) int32 { return int32(firstRow + min(max(position, 0), len(s.IDs)-1)) }
		for start := 0; start < len(s.IDs); start += size {
			for position := start; position < start+size; position++ {
				if position < len(s.IDs) {
					cells = append(cells, int32(len(queries)))
				}
				queries = append(queries, row(position))
			}
			for position := start - margin; position < start+size+margin; position++ {
				place := row(position)
				if keys = append(keys, place); position < 0 || position >= len(s.IDs) {
					place = graph.NoPlace
				}
				places = append(places, place)
			}
		}
		firstRow += len(s.IDs)
	}
	bands, width := int64(len(queries)/size), int64(size+2*margin)
	return []v2.Tensor{
		v2.NewTensor(graph.InputBandQueries, []int64{bands, int64(size)}, queries),
		v2.NewTensor(graph.InputBandKeys, []int64{bands, width}, keys),
		v2.NewTensor(graph.InputBandPlaces, []int64{bands, 1, 1, width}, places),
		v2.NewTensor(graph.InputBandCells, []int64{int64(len(cells))}, cells),
	}
}

package graph

import "github.com/ortserve/ortserve/runtimes/internal/build/weights"

// No operator of ONNX Runtime has a window on both sides. So each sequence is cut into bands
// of queries, and a band attends to the keys around it, which takes linear time and memory.
// These int32 inputs are those of an encoder with a Window.
const (
	// InputBandQueries is [bands, queries] and InputBandKeys [bands, keys]: the row of each.
	// Past an end of its sequence, a band repeats the row at that end.
	InputBandQueries = "band_queries"
	InputBandKeys    = "band_keys"
	// InputBandPlaces is [bands, 1, 1, keys]: each key's row, or [NoPlace] for such a repeat.
	InputBandPlaces = "band_places"
	// InputBandCells is [tokens]: each token's place in the flattened InputBandQueries.
	InputBandCells = "band_cells"
)

// NoPlace is outside the window of any row.
const NoPlace = -1 << 30

type bands struct {
	queries, keys, places, cells Value
	// masks are by whether they are causal. Layers share them.
	masks map[bool]Value
}

func newBands(b *Builder) bands {
	return bands{
		queries: b.indexInput(InputBandQueries, "bands", "band_queries"), keys: b.indexInput(InputBandKeys, "bands", "band_keys"),
		places: b.indexInput(InputBandPlaces, "bands", 1, 1, "band_keys"), cells: b.indexInput(InputBandCells, "tokens"),
		masks: map[bool]Value{},
	}
}

func (e *Encoder) attendInBands(a SequenceAttention) Value {
	inputs := []Value{e.Rows(a.Query, e.bands.queries), e.Rows(a.Key, e.bands.keys), e.Rows(a.Value, e.bands.keys), {}, {}, e.bandMask(a.Causal)}
	attended := e.opOf(contribDomain, "MultiHeadAttention", inputs, intAttribute("num_heads", a.Heads), floatAttribute("scale", a.scale()))
	return e.Rows(e.Reshape(attended, -1, a.Width), e.bands.cells)
}

// bandMask is [bands, 1, queries, keys].
func (e *Encoder) bandMask(causal bool) Value {
	if mask, made := e.bands.masks[causal]; made {
		return mask
	}
	window := e.shape.Window
	// The table's two ends stand for all beyond them.
	table := weights.Computed(func(column int) float32 {
		if ahead := column - window; ahead == -window || ahead == window || causal && ahead > 0 {
			return maskedScore
		}
		return 0
	}, 2*window+1)
	ahead := e.op("Sub", []Value{e.bands.places, e.Reshape(e.bands.queries, 0, 1, -1, 1)})
	e.bands.masks[causal] = e.byDistance(table, e.Add(ahead, e.int32(window)))
	return e.bands.masks[causal]
}

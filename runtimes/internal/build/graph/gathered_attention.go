package graph

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// These are the inputs of a graph that [DecoderShape.Gathers]. Every row of its run has
// as many new tokens. A slot is a token's place in the cache, counted across the blocks.
const (
	// InputSlots is int32 [rows, new tokens]: where each token is stored.
	InputSlots = "slots"
	// InputKeySlots is int32 [rows, keys]: where each row's tokens are, the new ones
	// too. Padding repeats one of the row's own, since any other slot may hold a NaN.
	InputKeySlots = "key_slots"
	// InputSourceSlots is the same for each row's source.
	InputSourceSlots = "source_slots"
	// InputKeyPositions is int32 [keys], and counts from 0.
	InputKeyPositions = "key_positions"
)

// gatheredAttention scatters the new keys and values into the cache, copies each
// row's out of it, and attends to the copy. Every provider has its operators.
type gatheredAttention struct {
	*Builder
	shape                                DecoderShape
	keySlots, sourceSlots, sourceLengths Value
	// targets are the slots as ScatterND takes them, and byRow is the shape [rows, new tokens, -1].
	targets, byRow Value
	// positions is [rows, new tokens, 1], and distances [rows, new tokens, keys]: how far back each key is.
	positions, distances Value
	// Layers share their masks and their angles.
	masks     map[maskKind]Value
	rotations map[Value]Value
}

type maskKind struct {
	window int
	bias   Value
}

func newGatheredAttention(b *Builder, shape DecoderShape, positions Value) *gatheredAttention {
	slots := b.indexInput(InputSlots, "rows", "new_tokens")
	g := &gatheredAttention{
		Builder:       b,
		shape:         shape,
		keySlots:      b.indexInput(InputKeySlots, "rows", "keys"),
		sourceSlots:   b.indexInput(InputSourceSlots, "rows", "longest_source"),
		sourceLengths: b.indexInput(InputSourceLengths, "rows"),
		targets:       b.widePlaces(slots),
		byRow:         b.op("Concat", []Value{b.op("Shape", []Value{slots}), b.ints(-1)}, intAttribute("axis", 0)),
		masks:         map[maskKind]Value{},
		rotations:     map[Value]Value{},
	}
	g.positions = g.rowByRow(positions)
	g.distances = b.op("Sub", []Value{g.positions, b.indexInput(InputKeyPositions, "keys")})
	return g
}

func (g *gatheredAttention) rowByRow(x Value) Value { return g.op("Reshape", []Value{x, g.byRow}) }

func (g *gatheredAttention) attend(a Attention, past, present layerCache) Value {
	if a.Key == (Value{}) {
		a.Query, a.Key, a.Value = g.separate(a.Query, a.Heads*a.kv.Size, a.kv.width())
	}
	g.scatter(a.kv, g.targets, layerCache{g.rotate(a.Key, a), a.Value}, past, present)
	return g.attendAgain(a, present)
}

func (g *gatheredAttention) attendAgain(a Attention, cache layerCache) Value {
	a.Query, a.Bias = g.rotate(a.Query, a), g.mask(maskKind{a.Window, a.Bias})
	return g.attendToSlots(a, cache, g.keySlots, Value{})
}

// separate splits only into equal parts. For others CUDA's operator uploads a table, which a CUDA graph cannot hold.
func (b *Builder) separate(joined Value, width, kvWidth int) (query, key, value Value) {
	if width != kvWidth {
		return b.Columns(joined, 0, width), b.Columns(joined, width, kvWidth), b.Columns(joined, width+kvWidth, kvWidth)
	}
	query, key, value = b.newValue("query"), b.newValue("key"), b.newValue("value")
	b.node("", "Split", []Value{joined, b.ints(width, width, width)}, []Value{query, key, value}, intAttribute("axis", 1))
	return query, key, value
}

func (g *gatheredAttention) attendToSource(query Value, scale float64, cache layerCache) Value {
	return g.attendToSlots(Attention{Query: query, Heads: g.shape.KVHeads, Scale: scale, kv: g.shape.headsOf(0)}, cache, g.sourceSlots, g.sourceLengths)
}

// attendToSlots hides what lies past each row's length, if lengths are given.
func (g *gatheredAttention) attendToSlots(a Attention, cache layerCache, slots, lengths Value) Value {
	width := a.Heads * a.kv.Size
	gather := func(tensor Value) Value {
		x := g.Rows(tensor, slots)
		if a.Heads > a.kv.Count {
			kvHeads := make([]int, a.Heads)
			for head := range kvHeads {
				kvHeads[head] = head / (a.Heads / a.kv.Count)
			}
			x = g.op("Gather", []Value{x, g.ints(kvHeads...)}, intAttribute("axis", 2))
		}
		return g.Reshape(x, 0, 0, width)
	}
	attended := g.opOf(contribDomain, "MultiHeadAttention", []Value{g.rowByRow(a.Query), gather(cache.keys), gather(cache.values), {}, lengths, a.Bias},
		intAttribute("num_heads", a.Heads), floatAttribute("scale", a.Scale), floatAttribute("mask_filter_value", maskedScore))
	return g.Reshape(attended, -1, width)
}

// rotate spells RoPE out, since CUDA's operator for it has a largest head too.
func (g *gatheredAttention) rotate(x Value, a Attention) Value {
	if a.Cos == (Value{}) {
		return x
	}
	cos, sin := g.angles(a.Cos), g.angles(a.Sin)
	first, second := g.newValue("half"), g.newValue("half")
	g.node("", "Split", []Value{g.Reshape(g.rowByRow(x), 0, 0, -1, a.kv.Size)}, []Value{first, second},
		intAttribute("axis", 3), intAttribute("num_outputs", 2))
	return g.op("Concat", []Value{
		g.op("Sub", []Value{g.Mul(first, cos), g.Mul(second, sin)}),
		g.Add(g.Mul(second, cos), g.Mul(first, sin)),
	}, intAttribute("axis", 3))
}

// angles are the new tokens' rows of a rotary table.
func (g *gatheredAttention) angles(table Value) Value {
	if g.rotations[table] == (Value{}) {
		g.rotations[table] = g.Rows(table, g.positions)
	}
	return g.rotations[table]
}

// mask is a bias that also hides the keys which come later, as padding does, or lie outside the window.
func (g *gatheredAttention) mask(kind maskKind) Value {
	if mask, made := g.masks[kind]; made {
		return mask
	}
	// The table starts at a distance of -1, and its two ends stand for all beyond them.
	table := weights.Computed(func(column int) float32 {
		if column == 0 || kind.window > 0 && column > kind.window {
			return maskedScore
		}
		return 0
	}, kind.window+2)
	mask := g.op("Unsqueeze", []Value{g.byDistance(table, g.Add(g.distances, g.int32(1))), g.ints(1)})
	if kind.bias != (Value{}) {
		mask = g.Add(mask, kind.bias)
	}
	g.masks[kind] = mask
	return mask
}

func (g *gatheredAttention) distanceBias(table weights.Tensor) Value {
	return g.transpose(g.byDistance(table, g.distances), 1, 0, 2, 3)
}

// scatter copies nothing but the new tokens, since past and present are the same memory.
func (b *Builder) scatter(heads HeadShape, targets Value, fresh, past, present layerCache) {
	byHead := func(x Value) Value { return b.Reshape(x, -1, heads.Count, heads.Size) }
	b.node("", "ScatterND", []Value{past.keys, targets, byHead(fresh.keys)}, []Value{present.keys})
	b.node("", "ScatterND", []Value{past.values, targets, byHead(fresh.values)}, []Value{present.values})
}

package graph

import (
	"encoding/binary"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// A decoder graph runs one step: the new tokens of several rows, end to end. It
// has those of these inputs that it reads, and those of its kind of attention.
const (
	// InputTokens is int32 [tokens].
	InputTokens = "input_ids"
	// InputPositions is int32 [tokens]: each token's place in its sequence.
	InputPositions = "position_ids"
	// InputWanted is int32 [wanted]: the tokens, by index, that need logits.
	InputWanted = "wanted"
	// OutputLogits is float32 [wanted, vocabulary].
	OutputLogits = "logits"
)

// DecoderShape is the sizes that whoever runs a decoder graph must know.
type DecoderShape struct {
	// Layers counts those that have keys and values in the cache.
	Layers, KVHeads, HeadSize int
	// Unlike has the heads of each layer that differs from KVHeads and HeadSize.
	Unlike map[int]HeadShape
	// Borrowers counts the layers after those, which use [Decoder.AttendAgain].
	Borrowers  int
	Vocabulary int
	// Context is the number of positions that the model was made for.
	Context int
	// ShortContext, unless 0, is the length past which all of a sequence's tokens turn by other angles.
	ShortContext int
	// SourceContext is Context for the source. It is 0 unless the model is an
	// encoder-decoder.
	SourceContext int
	// SourceFrames and SourceBins, unless 0, say that every source is a spectrogram
	// of that size, which fills SourceContext.
	SourceFrames, SourceBins int
	// State is that of the recurrent layers, which Layers does not count.
	State StateShape
}

// Decoder builds the parts of a graph that every decoder has.
type Decoder struct {
	*Builder
	// Tokens, Positions and Wanted index rows.
	Tokens, Positions, Wanted Value

	shape     DecoderShape
	attention attentionForm
	state     recurrence
	// whole is nil unless these are an encoder's layers, which have no cache.
	whole *wholeTexts
	// stored has the layers that have attended with a cache of their own, and borrowed counts the others.
	stored   []storedLayer
	borrowed int
	// rotaryRows is omitted until it is needed.
	rotaryRows Value
}

// storedLayer is a layer's attention, and its cache with the new tokens in it.
type storedLayer struct {
	Attention
	cache layerCache
}

// attentionForm is one way to spell attention over the paged cache.
type attentionForm interface {
	// attend stores the new keys and values, which turns past into present.
	attend(a Attention, past, present layerCache) Value
	// attendAgain reads a cache in which a's keys and values are stored already.
	attendAgain(a Attention, cache layerCache) Value
	attendToSource(query Value, scale float64, cache layerCache) Value
	distanceBias(table weights.Tensor) Value
}

// NewDecoder declares a decoder's inputs.
func NewDecoder(b *Builder, shape DecoderShape) *Decoder {
	d := &Decoder{
		Builder:   b,
		Tokens:    b.indexInput(InputTokens, "tokens"),
		Positions: b.indexInput(InputPositions, "tokens"),
		Wanted:    b.indexInput(InputWanted, "wanted"),
		shape:     shape,
		state:     b.newRecurrence(shape.State),
	}
	if shape.Adapts() {
		b.adaptable = &adaptable{stacked: map[*onnxpb.Node]stackedSite{}, float: b.Float}
	}
	if shape.Gathers(b.Target) {
		d.attention = newGatheredAttention(b, shape, d.Positions)
	} else {
		d.attention = newPagedAttention(b, shape)
	}
	return d
}

func (b *Builder) indexInput(name string, dims ...Dim) Value {
	return b.Input(name, onnxpb.DataType_INT32, dims...)
}

// ReplaceTokens has the graph read each of some tokens as another. It comes before any use of them.
func (d *Decoder) ReplaceTokens(tokens []int, by int) {
	if !slices.ContainsFunc(tokens, func(token int) bool { return token < d.shape.Vocabulary }) {
		return
	}
	table := d.external(onnxpb.DataType_INT32, []int{d.shape.Vocabulary}, func(w *dataWriter) error {
		var raw []byte
		for token := range d.shape.Vocabulary {
			if slices.Contains(tokens, token) {
				token = by
			}
			raw = binary.LittleEndian.AppendUint32(raw, uint32(token))
		}
		return w.put(raw)
	})
	d.Tokens = d.Rows(table, d.Tokens)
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
	// Cos and Sin are the rotary tables, [positions, head size / 2], if any. Our operators
	// take narrower ones too, and leave the further pairs as they are.
	Cos, Sin Value
	// Bias is added to the scores, if given. Only an encoder-decoder may have one.
	Bias Value

	kv HeadShape
}

// Attend adds the next layer's causal attention and its cache.
func (d *Decoder) Attend(a Attention) Value {
	a.kv = d.shape.headsOf(len(d.stored))
	if d.whole != nil {
		d.stored = append(d.stored, storedLayer{Attention: a})
		return d.whole.attend(a)
	}
	if d.shape.ShortContext > 0 {
		a = d.rotated(a)
	}
	d.probePaged(a)
	past, present := d.declareCache(d.shape, len(d.stored))
	d.stored = append(d.stored, storedLayer{a, present})
	return d.attention.attend(a, past, present)
}

// attendAgain repeats with other queries the attention of an earlier layer, whose keys came apart from its queries.
func (d *Decoder) attendAgain(layer int, query Value) Value {
	earlier := d.stored[layer]
	earlier.Query = query
	d.borrowed++
	return d.attention.attendAgain(earlier.Attention, earlier.cache)
}

// AttendToSource adds the attention to the source of the layer that last attended.
func (d *Decoder) AttendToSource(query Value, scale float64) Value {
	return d.attention.attendToSource(query, scale, d.stored[len(d.stored)-1].cache)
}

// DistanceBias is a bias for [Decoder.Attend]. The table is [heads, reach+1],
// by how far back the key is.
func (d *Decoder) DistanceBias(table weights.Tensor) Value { return d.attention.distanceBias(table) }

// Narrow drops the rows that need no logits, right after the last layer that needs them
// has run. At any other layer it returns x as it is. Only our own attention can
// take some of a row's queries, and so only with it do borrowers need no other rows.
func (d *Decoder) Narrow(x Value) Value {
	if len(d.stored) < d.shape.Layers || len(d.state.undeclared) > 0 || d.Kernels && d.borrowed > 0 || !d.Kernels && d.borrowed < d.shape.Borrowers {
		return x
	}
	if d.whole != nil {
		return d.whole.Narrow(x)
	}
	if d.adaptable != nil {
		d.adaptable.isNarrowed = true
	}
	return d.Rows(x, d.Wanted)
}

// Logits ends the graph.
func (d *Decoder) Logits(logits Value) {
	d.Output(OutputLogits, d.Float32(logits), onnxpb.DataType_FLOAT, "wanted", d.shape.Vocabulary)
	d.dropUnreadInputs()
	if !d.Kernels {
		d.addShortlist = d.shortlist
	}
}

// dropUnreadInputs spares every step the filling and checking of them.
func (d *Decoder) dropUnreadInputs() {
	read := map[string]bool{}
	for _, node := range d.graph.Node {
		for _, name := range node.Input {
			read[name] = true
		}
	}
	d.graph.Input = slices.DeleteFunc(d.graph.Input, func(input *onnxpb.ValueInfo) bool { return !read[input.GetName()] })
}

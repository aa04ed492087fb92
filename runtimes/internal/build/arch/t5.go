package arch

import (
	"fmt"
	"math"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// t5 outgrows fp16 in its feed-forward products and its residual stream, so
// those are in float32 whatever the target.
type t5 struct {
	graph.DecoderShape
	width, inner, encoderLayers int
	buckets, reach              int
	epsilon                     float64
	activation                  graph.Activation
	gated, scalesOutput         bool
}

// t5Context bounds our buffers. T5's relative positions have no limit.
const t5Context = 4096

var t5Keys = seq2seqKeys.With(keys.Table{
	Applied: []string{
		"d_model", "hidden_size", "num_heads", "num_attention_heads", "num_layers", "num_hidden_layers", "d_kv", "head_dim",
		"d_ff", "num_decoder_layers", "relative_attention_num_buckets", "relative_attention_max_distance", "layer_norm_epsilon",
		"feed_forward_proj", "dense_act_fn", "is_gated_act", "scale_decoder_outputs",
	},
	Harmless: []string{
		// It steers training.
		"dropout_rate",
		// The first checkpoints have it, and nothing reads it.
		"n_positions",
	},
})

func newT5(c *config) *Model {
	// transformers takes this default before it looks at num_hidden_layers.
	decoderLayers := c.layers("num_decoder_layers", c.layers("num_layers", 6))
	c.alias(map[string]string{"hidden_size": "d_model", "num_attention_heads": "num_heads", "num_hidden_layers": "num_layers", "head_dim": "d_kv"})
	m := t5{
		width:         c.size("d_model", 512),
		inner:         c.size("d_ff", 2048),
		encoderLayers: c.layers("num_layers", 6),
		buckets:       c.size("relative_attention_num_buckets", 32),
		reach:         c.size("relative_attention_max_distance", 128),
		epsilon:       c.number("layer_norm_epsilon", 1e-6),
		// This is all that tie_word_embeddings means to T5, and transformers 5 saves it as true.
		scalesOutput: c.flag("scale_decoder_outputs", c.flag("tie_word_embeddings", true)),
	}
	m.DecoderShape = graph.DecoderShape{
		Layers:        decoderLayers,
		KVHeads:       c.size("num_heads", 8),
		HeadSize:      c.size("d_kv", 64),
		Vocabulary:    c.size("vocab_size", 32128),
		Context:       t5Context,
		SourceContext: t5Context,
	}
	name, gated := strings.CutPrefix(c.text("feed_forward_proj", "relu"), "gated-")
	if gated && name == "gelu" {
		name = "gelu_new"
	}
	m.activation, m.gated = c.activation("dense_act_fn", name), c.flag("is_gated_act", gated)
	if m.HeadSize%8 != 0 {
		c.refuse("d_kv", "the attention kernel needs a multiple of 8, not %d", m.HeadSize)
	}
	if m.buckets < 4 || m.reach <= m.buckets/2 {
		c.refuse("relative_attention_num_buckets", "%d does not suit a largest distance of %d", m.buckets, m.reach)
	}
	return &Model{Shape: m.DecoderShape, classes: []string{"T5ForConditionalGeneration"}, encode: m.encode, forward: m.decode, RelativePositions: true}
}

func (m t5) encode(g *graph.SourceEncoder, w *checkpoint) {
	h := g.Float32(g.Rows(g.Table(w.tensor(m.tables(w).sourceTable, m.Vocabulary, m.width)), g.Tokens))
	bias := g.DistanceBias(m.distanceTable(w, "encoder", 2*m.reach+1, func(column int) int {
		return twoSidedBucket(column-m.reach, m.buckets, m.reach)
	}))
	for i := range m.encoderLayers {
		layer := fmt.Sprintf("encoder.block.%d.layer.", i)
		x := m.norm(g.Builder, w, h, layer+"0.layer_norm")
		project := func(name string) graph.Value { return g.Linear(x, m.projection(w, layer+"0.SelfAttention."+name)) }
		x = g.Attend(graph.Attention{
			Query: project("q"), Key: project("k"), Value: project("v"), Heads: m.KVHeads, Scale: 1, Bias: bias,
		}, m.KVHeads*m.HeadSize)
		h = m.addAttention(g.Builder, w, h, x, layer+"0.SelfAttention.o")
		h = m.addFeedForward(g.Builder, w, h, layer+"1.")
	}
	x := m.norm(g.Builder, w, h, "encoder.final_layer_norm")
	for i := range m.Layers {
		attention := fmt.Sprintf("decoder.block.%d.layer.1.EncDecAttention.", i)
		g.Keep(g.Linear(x, m.projection(w, attention+"k")), g.Linear(x, m.projection(w, attention+"v")))
	}
}

func (m t5) decode(g *graph.Decoder, w *checkpoint) {
	w.skip("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight")
	words := w.languageModel(g, m.tables(w), m.Vocabulary, m.width)
	h := g.Float32(words.embed())
	bias := g.DistanceBias(m.distanceTable(w, "decoder", m.reach+1, func(back int) int { return distanceBucket(back, m.buckets, m.reach) }))
	for i := range m.Layers {
		layer := fmt.Sprintf("decoder.block.%d.layer.", i)
		self := layer + "0.SelfAttention."
		x := m.norm(g.Builder, w, h, layer+"0.layer_norm")
		x = g.Linear(x, graph.Fuse(m.projection(w, self+"q"), m.projection(w, self+"k"), m.projection(w, self+"v")))
		x = g.Attend(graph.Attention{Query: x, Heads: m.KVHeads, Scale: 1, Bias: bias})
		h = m.addAttention(g.Builder, w, h, x, self+"o")

		x = m.norm(g.Builder, w, h, layer+"1.layer_norm")
		x = g.AttendToSource(g.Linear(x, m.projection(w, layer+"1.EncDecAttention.q")), 1)
		h = m.addAttention(g.Builder, w, h, x, layer+"1.EncDecAttention.o")
		h = m.addFeedForward(g.Builder, w, h, layer+"2.")
	}
	x := m.norm(g.Builder, w, g.Narrow(h), "decoder.final_layer_norm")
	if m.scalesOutput {
		x = g.Scale(x, 1/math.Sqrt(float64(m.width)))
	}
	g.Logits(words.logits(x))
}

func (t5) tables(w *checkpoint) vocabularyWeights {
	return w.sharing(sharedTable, encoderTable, decoderTable, headWeight)
}

func (m t5) projection(w *checkpoint, name string) graph.Linear {
	return w.linear(name, m.width, m.KVHeads*m.HeadSize, false)
}

func (m t5) norm(g *graph.Builder, w *checkpoint, h graph.Value, name string) graph.Value {
	return g.FromFloat32(g.InFloat32(func() graph.Value { return g.Norm(h, w.rmsNorm(name, m.width, m.epsilon)) }))
}

func (m t5) addAttention(g *graph.Builder, w *checkpoint, h, attended graph.Value, output string) graph.Value {
	return g.Add(h, g.Float32(g.Linear(attended, w.linear(output, m.KVHeads*m.HeadSize, m.width, false))))
}

func (m t5) addFeedForward(g *graph.Builder, w *checkpoint, h graph.Value, prefix string) graph.Value {
	normed := m.norm(g, w, h, prefix+"layer_norm")
	widen := func(name string) graph.Value {
		return g.Linear(normed, w.linear(prefix+"DenseReluDense."+name, m.width, m.inner, false))
	}
	var x graph.Value
	if m.gated {
		x = g.Mul(g.Float32(m.activation(g, widen("wi_0"))), g.Float32(widen("wi_1")))
	} else {
		x = g.Float32(m.activation(g, widen("wi")))
	}
	return g.Add(h, g.InFloat32(func() graph.Value {
		return g.Linear(x, w.linear(prefix+"DenseReluDense.wo", m.inner, m.width, false))
	}))
}

// distanceTable spreads a stack's biases from buckets over distances.
func (m t5) distanceTable(w *checkpoint, stack string, columns int, bucketOf func(column int) int) weights.Tensor {
	biases := make([]float32, m.buckets*m.KVHeads)
	w.fail(w.tensor(stack+".block.0.layer.0.SelfAttention.relative_attention_bias.weight", m.buckets, m.KVHeads).Read(0, biases))
	return weights.Computed(func(i int) float32 { return biases[bucketOf(i%columns)*m.KVHeads+i/columns] }, m.KVHeads, columns)
}

// twoSidedBucket gives half of the buckets to keys that come later.
func twoSidedBucket(ahead, buckets, reach int) int {
	if ahead > 0 {
		return buckets/2 + distanceBucket(ahead, buckets/2, reach)
	}
	return distanceBucket(-ahead, buckets/2, reach)
}

// distanceBucket gives half of the buckets to the nearest distances, and spaces the
// rest by logarithm, in float32 as transformers does.
func distanceBucket(distance, buckets, reach int) int {
	exact := buckets / 2
	if distance < exact {
		return distance
	}
	share := float32(math.Log(float64(float32(distance)/float32(exact)))) / float32(math.Log(float64(reach)/float64(exact)))
	return min(exact+int(share*float32(buckets-exact)), buckets-1)
}

package arch

import (
	"fmt"
	"math"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// lfm2 has a short gated convolution in place of most layers' attention.
type lfm2 struct {
	graph.DecoderShape
	headSize, width, inner, heads int
	epsilon                       float64
	gatedUnit                     graph.GatedUnit
	rotary                        rotary
	attends                       []bool
	tied, convolutionBias         bool
}

var lfm2Keys = decoderKeys.With(keys.Table{
	Applied: []string{
		"hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads", "head_dim",
		"max_position_embeddings", "norm_eps", "layer_types", "full_attn_idxs", "conv_L_cache", "conv_bias", "tie_embedding",
		"block_ff_dim", "block_auto_adjust_ff_dim", "block_ffn_dim_multiplier", "block_multiple_of",
		"rope_parameters", "rope_scaling", "rope_theta", "original_max_position_embeddings",
	},
	// Liquid's files have the rest, which transformers does not read. These repeat other keys, or steer training.
	Harmless: []string{
		"block_dim", "block_norm_eps", "conv_dim", "conv_dim_out", "num_heads",
		"block_mlp_init_scale", "block_out_init_scale", "block_use_xavier_init", "conv_use_xavier_init",
	},
	Refused: map[string][]string{"block_use_swiglu": {"true"}, "use_pos_enc": {"true"}},
})

func newLFM2(c *config) *Model {
	c.alias(map[string]string{"tie_embedding": "tie_word_embeddings", "block_ff_dim": "intermediate_size"})
	m := &lfm2{
		width: c.size("hidden_size", 2560), inner: readLFM2Inner(c), heads: c.size("num_attention_heads", 32), epsilon: c.number("norm_eps", 1e-5),
		tied: c.flag("tie_word_embeddings", true), convolutionBias: c.flag("conv_bias", false),
	}
	m.gatedUnit, _ = graph.GatedUnitNamed("silu")
	m.headSize = c.headSize(m.width / m.heads)
	m.DecoderShape = graph.DecoderShape{
		KVHeads: c.kvHeads(m.heads, 8), HeadSize: cachedHead(m.headSize), Vocabulary: c.size("vocab_size", 65536),
		State: graph.StateShape{Channels: m.width, Taps: c.taps("conv_L_cache", 3)},
	}
	listed := c.numbers("full_attn_idxs")
	m.attends = readHybridLayers(c, &m.DecoderShape, c.layers("num_hidden_layers", 32), "conv", func(layer int) bool {
		return !c.has("full_attn_idxs") || slices.Contains(listed, float64(layer))
	})
	m.rotary = readRotary(c, c.rotaryObject(), c.positive("rope_theta", 1e6), m.headSize, c.size("max_position_embeddings", 128000))
	m.Context = m.rotary.positions
	return &Model{Shape: m.DecoderShape, classes: []string{"Lfm2ForCausalLM"}, prefixes: []string{"model."}, forward: m.forward}
}

func readLFM2Inner(c *config) int {
	inner := c.size("intermediate_size", 12288)
	if !c.flag("block_auto_adjust_ff_dim", true) {
		return inner
	}
	if inner = 2 * inner / 3; c.isNull("block_ffn_dim_multiplier") {
		return inner
	}
	inner = int(min(c.positive("block_ffn_dim_multiplier", 1)*float64(inner), maxSize))
	multiple := c.size("block_multiple_of", 256)
	return (inner + multiple - 1) / multiple * multiple
}

func (m *lfm2) forward(g *graph.Decoder, w *checkpoint) {
	norm := func(name string) graph.Norm { return w.rmsNorm(name, m.width, m.epsilon) }

	words := w.languageModel(g, w.tableAndHead("embed_tokens.weight", headWeight, m.tied), m.Vocabulary, m.width)
	rotation := m.rotary.tables(g)
	h := words.embed()
	x := g.Norm(h, norm("layers.0.operator_norm"))
	for i, attends := range m.attends {
		layer := fmt.Sprintf("layers.%d.", i)
		if attends {
			x = m.attend(g, w, x, layer+"self_attn.", rotation)
		} else {
			x = m.convolve(g, w, x, layer+"conv.")
		}
		h, x = g.AddNorm(g.Narrow(h), x, norm(layer+"ffn_norm"))

		x = m.gatedUnit(g.Builder, x, w.linear(layer+"feed_forward.w1", m.width, m.inner, false), w.linear(layer+"feed_forward.w3", m.width, m.inner, false))
		x = g.Linear(x, w.linear(layer+"feed_forward.w2", m.inner, m.width, false))

		next := fmt.Sprintf("layers.%d.operator_norm", i+1)
		if i+1 == len(m.attends) {
			next = "embedding_norm"
		}
		h, x = g.AddNorm(h, x, norm(next))
	}
	g.Logits(words.logits(x))
}

func (m *lfm2) attend(g *graph.Decoder, w *checkpoint, x graph.Value, prefix string, rotation func() (cos, sin graph.Value)) graph.Value {
	project := func(name string, heads int) graph.Value {
		return g.Linear(x, w.linear(prefix+name, m.width, heads*m.headSize, false))
	}
	attention := graph.Attention{
		Query: g.NormHeads(project("q_proj", m.heads), m.heads, w.rmsNorm(prefix+"q_layernorm", m.headSize, m.epsilon)),
		Key:   g.NormHeads(project("k_proj", m.KVHeads), m.KVHeads, w.rmsNorm(prefix+"k_layernorm", m.headSize, m.epsilon)),
		Value: project("v_proj", m.KVHeads), Heads: m.heads, Scale: 1 / math.Sqrt(float64(m.headSize)),
	}
	attention.Cos, attention.Sin = rotation()
	return g.Linear(g.Narrow(g.AttendPadded(attention, m.headSize)), w.linear(prefix+"out_proj", m.heads*m.headSize, m.width, false))
}

func (m *lfm2) convolve(g *graph.Decoder, w *checkpoint, x graph.Value, prefix string) graph.Value {
	x = g.Linear(x, w.linear(prefix+"in_proj", m.width, 3*m.width, m.convolutionBias))
	x = g.Narrow(g.GatedConvolution(x, w.convolution(prefix+"conv", m.State, m.convolutionBias)))
	return g.Linear(x, w.linear(prefix+"out_proj", m.width, m.width, m.convolutionBias))
}

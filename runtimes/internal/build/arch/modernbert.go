package arch

import (
	"fmt"
	"maps"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// modernBERT has norms before its branches, a gated unit, and local layers with a RoPE of their own.
type modernBERT struct {
	*Encoder
	width, inner, heads int
	epsilon             float64
	gatedUnit           graph.GatedUnit
	headActivation      graph.Activation
	local, global       rotary
	windows             []int

	tied, normBias, attentionBias, mlpBias, headBias, decoderBias bool
}

var modernBERTKeys = encoderKeys.With(keys.Table{
	Applied: []string{
		"hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "head_dim", "max_position_embeddings",
		"hidden_activation", "norm_eps", "norm_bias", "attention_bias", "mlp_bias", "decoder_bias",
		"classifier_activation", "classifier_bias", "classifier_pooling",
		"local_attention", "sliding_window", "global_attn_every_n_layers", "layer_types",
		"rope_parameters", "rope_scaling", "global_rope_theta", "local_rope_theta",
	},
	Harmless: []string{
		// They steer training.
		"embedding_dropout", "mlp_dropout", "initializer_cutoff_factor", "sparse_prediction", "sparse_pred_ignore_index", "repad_logits_with_grad",
		// They choose how PyTorch computes the same values.
		"deterministic_flash_attn", "reference_compile",
		// Published checkpoints have them, and nothing reads them.
		"cls_token_id", "mask_token_id", "layer_norm_eps", "position_embedding_type",
	},
	Refused: map[string][]string{"causal_mask": {"false"}, "original_max_position_embeddings": nil, "rope_theta": nil},
})

func readModernBERT(c *config, e *Encoder) {
	m := &modernBERT{
		Encoder: e, width: c.size("hidden_size", 768), inner: c.size("intermediate_size", 1152), heads: c.size("num_attention_heads", 12),
		epsilon: c.positive("norm_eps", 1e-5), gatedUnit: c.gatedUnit("hidden_activation", "gelu"), headActivation: c.activation("classifier_activation", "gelu"),
		tied: c.flag("tie_word_embeddings", true), normBias: c.flag("norm_bias", false), attentionBias: c.flag("attention_bias", false),
		mlpBias: c.flag("mlp_bias", false), headBias: c.flag("classifier_bias", false), decoderBias: c.flag("decoder_bias", true),
	}
	headSize := c.headSize(m.width / m.heads)
	if headSize*m.heads != m.width {
		c.refuse("num_attention_heads", "%d heads of %d do not make the hidden size, %d", m.heads, headSize, m.width)
	}
	pooling := c.text("classifier_pooling", "cls")
	if pooling != "cls" && pooling != "mean" {
		c.refuse("classifier_pooling", "%q is not cls or mean", pooling)
	}
	e.Shape = graph.EncoderShape{
		Vocabulary: c.size("vocab_size", 50368), Context: c.size("max_position_embeddings", 8192), Width: m.width,
		Mean: e.head == HeadSequence && pooling == "mean",
	}

	// local_attention counts both sides of a token, and sliding_window one.
	reach := c.size("local_attention", 128) / 2
	if c.has("sliding_window") {
		reach = c.size("sliding_window", 0)
	}
	e.Shape.Window = min(reach+1, e.Shape.Context)
	every := c.layers("global_attn_every_n_layers", 3)
	m.windows = readWindows(c, c.layers("num_hidden_layers", 22), e.Shape.Window, func(layer int) bool { return layer%every != 0 })

	byLayerType := c.object("rope_parameters")
	byLayerType.refuseAllBut("full_attention", "sliding_attention")
	rotaryOf := func(layerType, thetaKey string, theta float64) rotary {
		own := byLayerType.object(layerType)
		own.values = maps.Collect(maps.All(own.values))
		maps.Copy(own.values, c.object("rope_scaling").values)
		if c.isNull(thetaKey) && !own.has("rope_theta") {
			c.refuse(thetaKey, "needs a number, not null")
		}
		r := readRotary(c, own, c.positive(thetaKey, theta), headSize, e.Shape.Context)
		r.positions = e.Shape.Context
		return r
	}
	m.global, m.local = rotaryOf("full_attention", "global_rope_theta", 160000), rotaryOf("sliding_attention", "local_rope_theta", 10000)

	e.basePrefix, e.forward, e.spare = "model.", m.run, []string{"head.", "decoder."}
	if e.isHeadless() {
		e.spare = append(e.spare, "classifier.")
	}
}

func (m *modernBERT) run(g *graph.Encoder, w *checkpoint) {
	words := m.words(g, w, w.tableAndHead("embeddings.tok_embeddings.weight", "decoder.weight", m.tied), m.width)
	local, global := m.local.encoderTables(g), m.global.encoderTables(g)
	// The first layer has no norm of its own.
	h := g.Norm(words.embed(), m.norm(w, "embeddings.norm"))
	x := h
	for i, window := range m.windows {
		layer, last := fmt.Sprintf("layers.%d.", i), i == len(m.windows)-1
		rotation, nextNorm := global, fmt.Sprintf("layers.%d.attn_norm", i+1)
		if window > 0 {
			rotation = local
		}
		qkv := g.Project(x, splitLinear(w.linear(layer+"attn.Wqkv", m.width, 3*m.width, m.attentionBias), 3)...)
		cos, sin := rotation()
		x = g.Attend(graph.SequenceAttention{Query: qkv[0], Key: qkv[1], Value: qkv[2], Cos: cos, Sin: sin, Heads: m.heads, Width: m.width, Local: window > 0})
		if last {
			h, x, nextNorm = g.Narrow(h), g.Narrow(x), "final_norm"
		}
		h, x = g.AddNorm(h, g.Linear(x, w.linear(layer+"attn.Wo", m.width, m.width, m.attentionBias)), m.norm(w, layer+"mlp_norm"))

		halves := splitLinear(w.linear(layer+"mlp.Wi", m.width, 2*m.inner, m.mlpBias), 2)
		x = g.Linear(m.gatedUnit(g.Builder, x, halves[0], halves[1]), w.linear(layer+"mlp.Wo", m.inner, m.width, m.mlpBias))
		h, x = g.AddNorm(h, x, m.norm(w, nextNorm))
	}
	g.Finish(m.applyHead(g, w, x, words))
}

func (m *modernBERT) applyHead(g *graph.Encoder, w *checkpoint, x graph.Value, words encoderWords) graph.Value {
	if m.isHeadless() {
		return x
	}
	if m.Shape.Mean {
		x = g.Average(x, m.width)
	}
	x = g.Norm(m.headActivation(g.Builder, g.Linear(x, w.linear("head.dense", m.width, m.width, m.headBias))), m.norm(w, "head.norm"))
	switch {
	case m.head != HeadVocabulary:
		return g.Linear(x, w.linear("classifier", m.width, m.Shape.Width, true))
	case m.decoderBias:
		return words.logits(x, w.tensor("decoder.bias", m.Shape.Vocabulary))
	}
	return words.logits(x, nil)
}

func (m *modernBERT) norm(w *checkpoint, name string) graph.Norm {
	if m.normBias {
		return w.layerNorm(name, m.width, m.epsilon)
	}
	return graph.Norm{Weight: w.tensor(name+".weight", m.width), Bias: weights.Filled(0, m.width), Epsilon: m.epsilon}
}

package arch

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// llama is the family's forward pass. Its relatives set the last fields.
type llama struct {
	graph.DecoderShape
	// headSize is the checkpoint's. The cache's may be larger.
	headSize            int
	width, inner, heads int
	epsilon             float64
	activation          graph.Activation
	rotary              rotary
	tied, swiGLU        bool

	qkvBias, outputBias, mlpBias bool
	qkNorm                       bool
	// windows holds each layer's sliding window, or 0 for none.
	windows []int
}

// llamaDefaults are the defaults in which the relatives differ. A zero one
// follows from the other sizes.
type llamaDefaults struct{ inner, vocabulary, kvHeads, headSize, context int }

var llamaFamilyKeys = decoderKeys.With(keys.Table{Applied: []string{
	"hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads", "head_dim",
	"max_position_embeddings", "rms_norm_eps", "hidden_act", "sliding_window", "layer_types",
	"rope_parameters", "rope_scaling", "rope_theta", "original_max_position_embeddings",
}})

var llamaKeys = llamaFamilyKeys.With(keys.Table{
	Applied: []string{"attention_bias", "mlp_bias"},
	// It once split the same products into parts.
	Harmless: []string{"pretraining_tp"},
})

func newLlama(c *config) *Model {
	m := readLlama(c, llamaDefaults{inner: 11008, vocabulary: 32000, context: 2048})
	m.qkvBias = c.flag("attention_bias", false)
	m.outputBias = m.qkvBias
	m.mlpBias = c.flag("mlp_bias", false)
	// With a window, transformers attends to all of a prompt, and then to the window alone.
	window := c.size("sliding_window", m.Context)
	if window < m.Context && slices.Contains(readWindows(c, m.Layers, window, 0), window) {
		c.refuse("sliding_window", "llama has no sliding window; set model_type to mistral if the model was trained with one, or else remove the key")
	}
	return m.model("LlamaForCausalLM")
}

func readLlama(c *config, defaults llamaDefaults) *llama {
	m := &llama{
		width:      c.size("hidden_size", 4096),
		inner:      c.size("intermediate_size", defaults.inner),
		heads:      c.size("num_attention_heads", 32),
		epsilon:    c.number("rms_norm_eps", 1e-6),
		activation: c.activation("hidden_act", "silu"),
		swiGLU:     c.text("hidden_act", "silu") == "silu",
		tied:       c.flag("tie_word_embeddings", false),
	}
	if c.isNull("num_key_value_heads") {
		defaults.kvHeads = m.heads
	}
	m.headSize = c.size("head_dim", cmp.Or(defaults.headSize, m.width/m.heads))
	m.DecoderShape = graph.DecoderShape{
		Layers:     c.layers("num_hidden_layers", 32),
		KVHeads:    c.size("num_key_value_heads", cmp.Or(defaults.kvHeads, m.heads)),
		HeadSize:   (m.headSize + 15) / 16 * 16, // As the attention kernel needs with RoPE.
		Vocabulary: c.size("vocab_size", defaults.vocabulary),
		Context:    c.size("max_position_embeddings", defaults.context),
	}
	if m.heads%m.KVHeads != 0 {
		c.refuse("num_key_value_heads", "%d does not divide the %d attention heads", m.KVHeads, m.heads)
	}
	if m.headSize%2 != 0 {
		c.refuse("head_dim", "RoPE needs an even size, not %d", m.headSize)
	}
	m.rotary = readRotary(c, m.headSize, m.Context)
	m.rotary.frequencies = append(m.rotary.frequencies, make([]float64, (m.HeadSize-m.headSize)/2)...)
	m.Context = m.rotary.positions
	m.windows = make([]int, m.Layers)
	return m
}

func (m *llama) model(classes ...string) *Model {
	return &Model{Shape: m.DecoderShape, classes: classes, basePrefix: "model.", forward: m.forward}
}

func (m *llama) forward(g *graph.Decoder, w *checkpoint) {
	norm := func(name string) graph.Norm { return w.rmsNorm(name, m.width, m.epsilon) }

	words := w.languageModel(g, w.tableAndHead("embed_tokens.weight", headWeight, m.tied), m.Vocabulary, m.width)
	cos, sin := g.Constant(m.rotary.table(math.Cos)), g.Constant(m.rotary.table(math.Sin))
	h := words.embed()
	x := g.Norm(h, norm("layers.0.input_layernorm"))
	for i := range m.Layers {
		layer := fmt.Sprintf("layers.%d.", i)
		w.skip(layer + "self_attn.rotary_emb.inv_freq")

		attention := m.project(g, w, x, layer+"self_attn.")
		attention.Cos, attention.Sin, attention.Window = cos, sin, m.windows[i]
		x = g.Narrow(g.AttendPadded(attention, m.headSize))
		x = g.Linear(x, w.linear(layer+"self_attn.o_proj", m.heads*m.headSize, m.width, m.outputBias))
		h, x = g.AddNorm(g.Narrow(h), x, norm(layer+"post_attention_layernorm"))

		gate := w.linear(layer+"mlp.gate_proj", m.width, m.inner, m.mlpBias)
		up := w.linear(layer+"mlp.up_proj", m.width, m.inner, m.mlpBias)
		if m.swiGLU {
			x = g.SwiGLU(x, gate, up)
		} else {
			x = g.Mul(m.activation(g.Builder, g.Linear(x, gate)), g.Linear(x, up))
		}
		x = g.Linear(x, w.linear(layer+"mlp.down_proj", m.inner, m.width, m.mlpBias))

		// The residual add is fused with whichever norm comes next.
		next := "norm"
		if i+1 < m.Layers {
			next = fmt.Sprintf("layers.%d.input_layernorm", i+1)
		}
		h, x = g.AddNorm(h, x, norm(next))
	}
	g.Logits(words.logits(x))
}

// project makes one layer's queries, keys and values.
func (m *llama) project(g *graph.Decoder, w *checkpoint, x graph.Value, prefix string) graph.Attention {
	query := w.linear(prefix+"q_proj", m.width, m.heads*m.headSize, m.qkvBias)
	key := w.linear(prefix+"k_proj", m.width, m.KVHeads*m.headSize, m.qkvBias)
	value := w.linear(prefix+"v_proj", m.width, m.KVHeads*m.headSize, m.qkvBias)

	attention := graph.Attention{Heads: m.heads, Scale: 1 / math.Sqrt(float64(m.headSize))}
	if !m.qkNorm {
		attention.Query = g.Linear(x, graph.Fuse(query, key, value))
		return attention
	}
	normHeads := func(x graph.Value, heads int, name string) graph.Value {
		return g.NormHeads(x, heads, w.rmsNorm(prefix+name, m.headSize, m.epsilon))
	}
	attention.Query = normHeads(g.Linear(x, query), m.heads, "q_norm")
	attention.Key = normHeads(g.Linear(x, key), m.KVHeads, "k_norm")
	attention.Value = g.Linear(x, value)
	return attention
}

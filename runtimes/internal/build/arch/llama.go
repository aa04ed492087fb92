package arch

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// llama is the family's forward pass. Its relatives set the last fields.
type llama struct {
	graph.DecoderShape
	// headSize is the checkpoint's. The cache's may be larger.
	headSize            int
	width, inner, heads int
	epsilon             float64
	gatedUnit           graph.GatedUnit
	rotary              rotary
	tied                bool

	qkvBias, outputBias, mlpBias           bool
	qkNorm                                 bool
	embeddingScale, scoreScale, logitScale float64
	// windows holds each layer's sliding window, or 0 for none, and unrotated says which have no RoPE.
	windows   []int
	unrotated []bool
	// These take a layer's weights from the checkpoint.
	readQKV       func(w *checkpoint, prefix string) (query, key, value graph.Linear)
	readGateAndUp func(w *checkpoint, prefix string) (gate, up graph.Linear)

	feedForward func(g *graph.Builder, w *checkpoint, x graph.Value, layer int) graph.Value
}

// llamaDefaults are the defaults in which the relatives differ. A zero one is
// Llama's, or follows from the other sizes.
type llamaDefaults struct {
	width, inner, layers, heads, kvHeads, headSize, vocabulary, context int
	epsilon, theta                                                      float64
	tied                                                                bool
	readRotary                                                          func(c *config, headSize, positions int) rotary
}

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
	m.readBiases(c)
	// With a window, transformers attends to all of a prompt, and then to the window alone.
	window := c.size("sliding_window", m.Context)
	if window < m.Context && slices.Contains(readWindows(c, m.Layers, window, everyLayer), window) {
		c.refuse("sliding_window", "llama has no sliding window; set model_type to mistral if the model was trained with one, or else remove the key")
	}
	return m.model("LlamaForCausalLM")
}

func readLlama(c *config, defaults llamaDefaults) *llama {
	m := &llama{
		width:     c.size("hidden_size", cmp.Or(defaults.width, 4096)),
		inner:     c.size("intermediate_size", defaults.inner),
		heads:     c.size("num_attention_heads", cmp.Or(defaults.heads, 32)),
		epsilon:   c.number("rms_norm_eps", cmp.Or(defaults.epsilon, 1e-6)),
		gatedUnit: c.gatedUnit("hidden_act", "silu"),
		tied:      c.flag("tie_word_embeddings", defaults.tied),
	}
	m.headSize = c.headSize(cmp.Or(defaults.headSize, m.width/m.heads))
	m.DecoderShape = graph.DecoderShape{
		Layers:     c.layers("num_hidden_layers", cmp.Or(defaults.layers, 32)),
		KVHeads:    c.kvHeads(m.heads, cmp.Or(defaults.kvHeads, m.heads)),
		HeadSize:   cachedHead(m.headSize),
		Vocabulary: c.size("vocab_size", defaults.vocabulary),
		Context:    c.size("max_position_embeddings", defaults.context),
	}
	if defaults.readRotary != nil {
		m.rotary = defaults.readRotary(c, m.headSize, m.Context)
	} else {
		m.rotary = readRotary(c, c.rotaryObject(), c.positive("rope_theta", cmp.Or(defaults.theta, 10000)), m.headSize, m.Context)
	}
	m.Context, m.windows, m.unrotated = m.rotary.positions, make([]int, m.Layers), make([]bool, m.Layers)
	m.embeddingScale, m.scoreScale, m.logitScale = 1, 1/math.Sqrt(float64(m.headSize)), 1
	m.readQKV, m.readGateAndUp, m.feedForward = m.separateQKV, m.separateGateAndUp, m.denseFeedForward
	return m
}

func (m *llama) readBiases(c *config) {
	m.qkvBias, m.mlpBias = c.flag("attention_bias", false), c.flag("mlp_bias", false)
	m.outputBias = m.qkvBias
}

func (m *llama) model(classes ...string) *Model {
	return &Model{Shape: m.DecoderShape, classes: classes, prefixes: []string{"model."}, forward: m.forward, stack: &stack{
		width: m.width, tied: m.tied, window: slices.Max(m.windows),
		states:       func(g *graph.Decoder, w *checkpoint, h graph.Value) graph.Value { return m.states(g, w, h, 1) },
		finishLogits: func(g *graph.Decoder, logits graph.Value) graph.Value { return g.Scale(logits, m.logitScale) },
	}}
}

func (m *llama) forward(g *graph.Decoder, w *checkpoint) {
	words := w.languageModel(g, w.tableAndHead("embed_tokens.weight", headWeight, m.tied), m.Vocabulary, m.width)
	g.Logits(words.logits(m.states(g, w, words.embed(), m.logitScale)))
}

// states multiplies its result by scale, which costs nothing in the last norm.
func (m *llama) states(g *graph.Decoder, w *checkpoint, embedded graph.Value, scale float64) graph.Value {
	norm := func(name string) graph.Norm { return w.rmsNorm(name, m.width, m.epsilon) }

	rotation := m.rotary.tables(g)
	h := g.Scale(embedded, m.embeddingScale)
	x := g.Norm(h, norm("layers.0.input_layernorm"))
	for i := range m.Layers {
		layer := fmt.Sprintf("layers.%d.", i)
		w.skip(layer + "self_attn.rotary_emb.inv_freq")

		attention := m.project(g, w, x, layer+"self_attn.")
		if attention.Window = m.windows[i]; !m.unrotated[i] {
			attention.Cos, attention.Sin = rotation()
		}
		x = g.Narrow(g.AttendPadded(attention, m.headSize))
		x = g.Linear(x, w.linear(layer+"self_attn.o_proj", m.heads*m.headSize, m.width, m.outputBias))
		h, x = g.AddNorm(g.Narrow(h), x, norm(layer+"post_attention_layernorm"))

		x = m.feedForward(g.Builder, w, x, i)

		next := norm(normAfter(i, m.Layers))
		if i+1 == m.Layers {
			next.Weight = weights.Mapped(next.Weight, func(gain float32) float32 { return gain * float32(scale) })
		}
		h, x = g.AddNorm(h, x, next)
	}
	return x
}

func (m *llama) denseFeedForward(g *graph.Builder, w *checkpoint, x graph.Value, layer int) graph.Value {
	prefix := fmt.Sprintf("layers.%d.mlp.", layer)
	gate, up := m.readGateAndUp(w, prefix)
	return g.Linear(m.gatedUnit(g, x, gate, up), w.linear(prefix+"down_proj", m.inner, m.width, m.mlpBias))
}

func (m *llama) separateQKV(w *checkpoint, prefix string) (query, key, value graph.Linear) {
	return w.linear(prefix+"q_proj", m.width, m.heads*m.headSize, m.qkvBias),
		w.linear(prefix+"k_proj", m.width, m.KVHeads*m.headSize, m.qkvBias),
		w.linear(prefix+"v_proj", m.width, m.KVHeads*m.headSize, m.qkvBias)
}

func (m *llama) separateGateAndUp(w *checkpoint, prefix string) (gate, up graph.Linear) {
	return w.linear(prefix+"gate_proj", m.width, m.inner, m.mlpBias), w.linear(prefix+"up_proj", m.width, m.inner, m.mlpBias)
}

// project makes one layer's queries, keys and values.
func (m *llama) project(g *graph.Decoder, w *checkpoint, x graph.Value, prefix string) graph.Attention {
	query, key, value := m.readQKV(w, prefix)
	attention := graph.Attention{Heads: m.heads, Scale: m.scoreScale}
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

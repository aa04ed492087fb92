package arch

import (
	"fmt"
	"maps"
	"math"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// qwen35 has the gated delta rule in most layers. The others attend, with RoPE on a part
// of each head and a gate on the result. Its relatives set feedForward.
type qwen35 struct {
	graph.DecoderShape
	headSize, width, heads, keyHeads int
	epsilon                          float64
	rotary                           rotary
	attends                          []bool
	tied, bias                       bool
	// feedForward reads the weights whose names start with prefix.
	feedForward func(g *graph.Decoder, w *checkpoint, x graph.Value, prefix string) graph.Value
}

// qwen35Defaults are the defaults in which the relatives differ.
type qwen35Defaults struct{ width, layers, kvHeads int }

var qwen35FamilyKeys = decoderKeys.With(keys.Table{
	Applied: []string{
		"hidden_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads", "head_dim", "attention_bias",
		"max_position_embeddings", "rms_norm_eps", "hidden_act", "layer_types", "full_attention_interval",
		"linear_conv_kernel_dim", "linear_key_head_dim", "linear_value_head_dim", "linear_num_key_heads", "linear_num_value_heads",
		"rope_parameters", "rope_scaling", "rope_theta", "partial_rotary_factor", "original_max_position_embeddings",
	},
	// Qwen's files have the rest, which transformers does not read. These are for a head that drafts tokens, and for vLLM's cache.
	Harmless: []string{"mtp_num_hidden_layers", "mtp_use_dedicated_embeddings", "mamba_ssm_dtype"},
	Refused:  map[string][]string{"attn_output_gate": {"true"}, "output_gate_type": {`"swish"`, `"silu"`}, "mlp_only_layers": {"[]"}},
})

var (
	qwen35Keys        = qwen35FamilyKeys.With(keys.Table{Applied: []string{"intermediate_size"}})
	qwen35WrapperKeys = multimodalKeys.With(keys.Table{Harmless: []string{"video_token_id", "vision_start_token_id", "vision_end_token_id"}})
)

func newQwen35(c *config) *Model {
	m := readQwen35(c, qwen35Defaults{width: 4096, layers: 32, kvHeads: 4})
	inner, gatedUnit := c.size("intermediate_size", 12288), c.gatedUnit("hidden_act", "silu")
	m.feedForward = func(g *graph.Decoder, w *checkpoint, x graph.Value, prefix string) graph.Value {
		x = gatedUnit(g.Builder, x, w.linear(prefix+"gate_proj", m.width, inner, false), w.linear(prefix+"up_proj", m.width, inner, false))
		return g.Linear(x, w.linear(prefix+"down_proj", inner, m.width, false))
	}
	return m.model("Qwen3_5ForCausalLM")
}

func readQwen35(c *config, defaults qwen35Defaults) *qwen35 {
	// It keeps a state's size far from overflowing.
	const most = 1 << 10
	m := &qwen35{
		headSize: c.headSize(256), width: c.size("hidden_size", defaults.width), heads: c.size("num_attention_heads", 16),
		keyHeads: c.bounded("linear_num_key_heads", 16, most), epsilon: c.number("rms_norm_eps", 1e-6),
		tied: c.flag("tie_word_embeddings", false), bias: c.flag("attention_bias", false),
	}
	if activation := c.text("hidden_act", "silu"); activation != "silu" && activation != "swish" {
		c.refuse("hidden_act", "%.60q is not supported; this family's convolution has only silu", activation)
	}
	state := graph.StateShape{
		Taps: c.taps("linear_conv_kernel_dim", 4), Heads: c.bounded("linear_num_value_heads", 32, most),
		KeySize: c.bounded("linear_key_head_dim", 128, most), ValueSize: c.bounded("linear_value_head_dim", 128, most),
	}
	if state.Channels = 2*m.keyHeads*state.KeySize + state.Heads*state.ValueSize; state.Heads%m.keyHeads != 0 {
		c.refuse("linear_num_key_heads", "%d does not divide the %d heads of values", m.keyHeads, state.Heads)
	}
	m.rotary = readQwen35Rotary(c, m.headSize)
	m.DecoderShape = graph.DecoderShape{
		KVHeads: c.kvHeads(m.heads, defaults.kvHeads), HeadSize: cachedHead(m.headSize), State: state,
		Vocabulary: c.size("vocab_size", 248320), Context: m.rotary.positions,
	}
	interval := c.layers("full_attention_interval", 4)
	m.attends = readHybridLayers(c, &m.DecoderShape, c.layers("num_hidden_layers", defaults.layers), "linear_attention",
		func(layer int) bool { return (layer+1)%interval == 0 })
	return m
}

func readQwen35Rotary(c *config, headSize int) rotary {
	scaling, share := c.rotaryObject(), 0.25
	if c.isNull("partial_rotary_factor") {
		share = 1
	}
	turning := c.turning(headSize, scaling.positive("partial_rotary_factor", c.positive("partial_rotary_factor", share)))
	if scaling.rotaryType() == "proportional" {
		scaling.refuse("rope_type", "proportional is not supported for this family")
	}
	// The sections share a head among an image's three axes, on each of which a text has the same position.
	scaling.values = maps.Clone(scaling.values)
	for _, key := range []string{"partial_rotary_factor", "mrope_section", "mrope_interleaved"} {
		delete(scaling.values, key)
	}
	r := readRotary(c, scaling, c.positive("rope_theta", 10000), turning, c.size("max_position_embeddings", 32768))
	r.headSize = headSize
	return r
}

func (m *qwen35) model(class string) *Model {
	return &Model{
		Shape: m.DecoderShape, classes: []string{class}, forward: m.forward,
		prefixes: []string{"model.", "model.language_model."}, spare: []string{"mtp.", "visual."},
	}
}

// norm's weights are stored less 1.
func (m *qwen35) norm(w *checkpoint, name string, size int) graph.Norm {
	return graph.Norm{Weight: weights.Mapped(w.tensor(name+".weight", size), func(v float32) float32 { return 1 + v }), Epsilon: m.epsilon}
}

func (m *qwen35) forward(g *graph.Decoder, w *checkpoint) {
	words := w.languageModel(g, w.tableAndHead("embed_tokens.weight", headWeight, m.tied), m.Vocabulary, m.width)
	rotation := m.rotary.tables(g)
	h := words.embed()
	x := g.Norm(h, m.norm(w, "layers.0.input_layernorm", m.width))
	for i, attends := range m.attends {
		layer := fmt.Sprintf("layers.%d.", i)
		if attends {
			x = m.attend(g, w, x, layer+"self_attn.", rotation)
		} else {
			x = m.recur(g, w, x, layer+"linear_attn.")
		}
		h, x = g.AddNorm(g.Narrow(h), x, m.norm(w, layer+"post_attention_layernorm", m.width))
		h, x = g.AddNorm(h, m.feedForward(g, w, x, layer+"mlp."), m.norm(w, normAfter(i, len(m.attends)), m.width))
	}
	g.Logits(words.logits(x))
}

func (m *qwen35) recur(g *graph.Decoder, w *checkpoint, x graph.Value, prefix string) graph.Value {
	heads, width := m.State.Heads, m.State.Heads*m.State.ValueSize
	project := func(name string, outputs int) graph.Linear { return w.linear(prefix+name, m.width, outputs, false) }
	x = g.DeltaNet(x, graph.DeltaNet{
		Joined: project("in_proj_qkv", m.State.Channels), Convolution: w.convolution(prefix+"conv1d", m.State, false), KeyHeads: m.keyHeads,
		Rate: project("in_proj_b", heads), Decay: project("in_proj_a", heads),
		LogDecayScale: w.tensor(prefix+"A_log", heads), DecayBias: w.tensor(prefix+"dt_bias", heads),
		Norm: w.rmsNorm(prefix+"norm", m.State.ValueSize, m.epsilon), Gate: project("in_proj_z", width),
	})
	return g.Linear(g.Narrow(x), w.linear(prefix+"out_proj", width, m.width, false))
}

func (m *qwen35) attend(g *graph.Decoder, w *checkpoint, x graph.Value, prefix string, rotation func() (cos, sin graph.Value)) graph.Value {
	width, kvWidth := m.heads*m.headSize, m.KVHeads*m.headSize
	// Each head's query is followed by its gate.
	both := w.linear(prefix+"q_proj", m.width, 2*width, m.bias)
	half := func(start int) graph.Linear {
		return reordered(both, func(tensor weights.Tensor) weights.Tensor {
			return weights.Picked(tensor, width, func(row int) int { return start + row + row/m.headSize*m.headSize })
		})
	}
	turnable := func(layer graph.Linear, heads int, name string) graph.Value {
		norm := m.norm(w, prefix+name, m.headSize)
		norm.Weight = m.rotary.pairUp(norm.Weight)
		return g.NormHeads(g.Linear(x, reordered(layer, m.rotary.pairUp)), heads, norm)
	}
	gates := g.Linear(x, half(m.headSize))
	attention := graph.Attention{
		Query: turnable(half(0), m.heads, "q_norm"), Key: turnable(w.linear(prefix+"k_proj", m.width, kvWidth, m.bias), m.KVHeads, "k_norm"),
		Value: g.Linear(x, w.linear(prefix+"v_proj", m.width, kvWidth, m.bias)), Heads: m.heads, Scale: 1 / math.Sqrt(float64(m.headSize)),
	}
	attention.Cos, attention.Sin = rotation()
	gated := g.Mul(g.AttendPadded(attention, m.headSize), graph.Sigmoid(g.Builder, gates))
	return g.Linear(g.Narrow(gated), w.linear(prefix+"o_proj", width, m.width, m.bias))
}

// reordered picks the same rows of a layer's weight and of its bias.
func reordered(layer graph.Linear, pick func(weights.Tensor) weights.Tensor) graph.Linear {
	if layer.Weight = pick(layer.Weight); layer.Bias != nil {
		layer.Bias = pick(layer.Bias)
	}
	return layer
}

package arch

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// gemma3 has a norm on each side of every branch, and local layers with a RoPE of their own.
type gemma3 struct {
	graph.DecoderShape
	headSize, width, inner, heads int
	epsilon, scoreScale, softCap  float64
	gatedUnit                     graph.GatedUnit
	local, global                 rotary
	windows                       []int
	tied, bias                    bool
}

var gemma3Keys = decoderKeys.With(keys.Table{Applied: []string{
	"hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads", "head_dim",
	"max_position_embeddings", "rms_norm_eps", "hidden_activation", "attention_bias", "query_pre_attn_scalar", "final_logit_softcapping",
	"sliding_window", "sliding_window_pattern", "layer_types", "rope_parameters", "rope_scaling", "rope_theta", "rope_local_base_freq",
}, Harmless: []string{"_sliding_window_pattern"}, Refused: map[string][]string{"original_max_position_embeddings": nil}})

// OverflowsFP16 reports whether the family of this config.json is known to have activations past fp16's range.
func OverflowsFP16(values map[string]any) bool {
	modelType, _ := values["model_type"].(string)
	return strings.HasPrefix(modelType, "gemma")
}

func newGemma3(c *config) *Model {
	m := &gemma3{
		headSize: c.headSize(256), width: c.size("hidden_size", 2304), inner: c.size("intermediate_size", 9216), heads: c.size("num_attention_heads", 8),
		epsilon: c.number("rms_norm_eps", 1e-6), scoreScale: 1 / math.Sqrt(c.positive("query_pre_attn_scalar", 256)),
		gatedUnit: c.gatedUnit("hidden_activation", "gelu_pytorch_tanh"),
		tied:      c.flag("tie_word_embeddings", true), bias: c.flag("attention_bias", false),
	}
	// transformers caps the logits of the text model alone.
	if c.has("final_logit_softcapping") && c.parent == nil {
		m.softCap = c.positive("final_logit_softcapping", 0)
	}
	m.DecoderShape = graph.DecoderShape{
		Layers: c.layers("num_hidden_layers", 26), KVHeads: c.kvHeads(m.heads, 4), HeadSize: cachedHead(m.headSize),
		Vocabulary: c.size("vocab_size", 262208), Context: c.size("max_position_embeddings", 131072),
	}
	pattern := c.layers("sliding_window_pattern", 6)
	m.windows = readWindows(c, m.Layers, readWindow(c), func(layer int) bool { return (layer+1)%pattern != 0 })

	byLayerType := c.object("rope_parameters")
	byLayerType.refuseAllBut("full_attention", "sliding_attention")
	global := byLayerType.object("full_attention")
	if older := c.object("rope_scaling"); len(older.values) > 0 {
		global.values = maps.Collect(maps.All(global.values))
		if !older.has("rope_type") && older.rotaryType() != "default" {
			older.refuse("type", "transformers does not read this name for Gemma 3; call it rope_type")
		}
		maps.Copy(global.values, older.values)
	}
	m.global = readRotary(c, global, c.positive("rope_theta", 1e6), m.headSize, m.Context)
	m.local = readRotary(c, byLayerType.object("sliding_attention"), c.positive("rope_local_base_freq", 1e4), m.headSize, m.Context)
	m.global.positions, m.local.positions = m.Context, m.Context
	return &Model{Shape: m.DecoderShape, classes: []string{"Gemma3ForCausalLM"}, prefixes: []string{"model."}, forward: m.forward, stack: &stack{
		width: m.width, tied: m.tied, window: slices.Max(m.windows), states: m.states, finishLogits: m.finishLogits,
	}}
}

func (m *gemma3) forward(g *graph.Decoder, w *checkpoint) {
	words := w.languageModel(g, w.tableAndHead("embed_tokens.weight", headWeight, m.tied), m.Vocabulary, m.width)
	g.Logits(m.finishLogits(g, words.logits(m.states(g, w, words.embed()))))
}

func (m *gemma3) states(g *graph.Decoder, w *checkpoint, embedded graph.Value) graph.Value {
	// A norm's weights are stored less 1.
	norm := func(name string, size int) graph.Norm {
		return graph.Norm{Weight: weights.Mapped(w.tensor(name+".weight", size), func(v float32) float32 { return 1 + v }), Epsilon: m.epsilon}
	}
	local, global := m.local.tables(g), m.global.tables(g)
	h := g.Scale(embedded, math.Sqrt(float64(m.width)))
	x := g.Norm(h, norm("layers.0.input_layernorm", m.width))
	for i := range m.Layers {
		layer := fmt.Sprintf("layers.%d.", i)
		project := func(name string, heads int) graph.Value {
			return g.Linear(x, w.linear(layer+"self_attn."+name, m.width, heads*m.headSize, m.bias))
		}
		attention := graph.Attention{
			Query: g.NormHeads(project("q_proj", m.heads), m.heads, norm(layer+"self_attn.q_norm", m.headSize)),
			Key:   g.NormHeads(project("k_proj", m.KVHeads), m.KVHeads, norm(layer+"self_attn.k_norm", m.headSize)),
			Value: project("v_proj", m.KVHeads), Heads: m.heads, Scale: m.scoreScale, Window: m.windows[i],
		}
		if attention.Window > 0 {
			attention.Cos, attention.Sin = local()
		} else {
			attention.Cos, attention.Sin = global()
		}
		x = g.Narrow(g.AttendPadded(attention, m.headSize))
		x = g.Linear(x, w.linear(layer+"self_attn.o_proj", m.heads*m.headSize, m.width, m.bias))
		x = g.Norm(x, norm(layer+"post_attention_layernorm", m.width))
		h, x = g.AddNorm(g.Narrow(h), x, norm(layer+"pre_feedforward_layernorm", m.width))

		x = m.gatedUnit(g.Builder, x, w.linear(layer+"mlp.gate_proj", m.width, m.inner, false), w.linear(layer+"mlp.up_proj", m.width, m.inner, false))
		x = g.Linear(x, w.linear(layer+"mlp.down_proj", m.inner, m.width, false))
		x = g.Norm(x, norm(layer+"post_feedforward_layernorm", m.width))
		h, x = g.AddNorm(h, x, norm(normAfter(i, m.Layers), m.width))
	}
	return x
}

func (m *gemma3) finishLogits(g *graph.Decoder, logits graph.Value) graph.Value {
	return softCapped(g, logits, m.softCap)
}

// softCapped takes a limit of 0 for none.
func softCapped(g *graph.Decoder, logits graph.Value, limit float64) graph.Value {
	if limit == 0 {
		return logits
	}
	return g.Scale(graph.Tanh(g.Builder, g.Scale(logits, 1/limit)), limit)
}

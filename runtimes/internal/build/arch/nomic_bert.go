package arch

import (
	"fmt"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// nomicBERT is BERT with RoPE, a gated unit and no biases in its layers.
type nomicBERT struct {
	*bert
	gatedUnit graph.GatedUnit
	rotary    rotary
}

// Nomic's own code has other keys, which transformers passes over. We refuse
// those that would then describe another model.
var nomicBERTKeys = bertKeys.With(keys.Table{
	Applied: []string{
		"head_dim", "rope_parameters", "rope_scaling", "rope_theta", "original_max_position_embeddings",
		"n_embd", "n_head", "n_inner", "n_layer", "layer_norm_epsilon", "rotary_emb_base", "rotary_scaling_factor", "max_trained_positions",
	},
	Harmless: []string{
		// They steer training, or choose how to compute the same values.
		"attn_pdrop", "embd_pdrop", "resid_pdrop", "dense_seq_output", "fused_bias_fc", "fused_dropout_add_ln", "use_flash_attn", "use_xentropy",
		"pad_vocab_size_multiple", "parallel_block_tied_norm", "reorder_and_upcast_attn",
		// They are left from GPT-2's configuration.
		"n_positions", "summary_activation", "summary_first_dropout", "summary_proj_to_labels", "summary_type", "summary_use_proj",
	},
	Refused: map[string][]string{
		"activation_function": {`"swiglu"`}, "causal": {"false"}, "prenorm": {"false"}, "parallel_block": {"false"}, "use_rms_norm": {"false"},
		"qkv_proj_bias": {"false"}, "mlp_fc1_bias": {"false"}, "mlp_fc2_bias": {"false"}, "moe_every_n_layers": {"0"},
		"rotary_emb_fraction": {"1"}, "rotary_emb_interleaved": {"false"}, "rotary_emb_scale_base": nil,
		"scale_attn_weights": {"true"}, "scale_attn_by_inverse_layer_idx": {"false"},
	},
})

func readNomicBERT(c *config, e *Encoder) {
	c.dropCodeFor("modeling_hf_nomic_bert.NomicBertModel")
	m := &nomicBERT{bert: newBERT(c, e, bertBase), gatedUnit: c.gatedUnit("hidden_act", "silu")}
	m.positions, m.addsPositions, m.transformActivation = c.size("max_position_embeddings", 2048), false, c.activation("hidden_act", "silu")
	m.names.transformNorm = "cls.predictions.transform.layer_norm"
	scaling, theta := c.rotaryObject(), c.positive("rope_theta", 1000)
	m.rotary = readRotary(c, scaling, theta, c.headSize(m.width/m.heads), m.positions)
	m.rotary.positions = m.positions

	c.agrees("n_embd", float64(m.width), "hidden_size")
	c.agrees("n_head", float64(m.heads), "num_attention_heads")
	c.agrees("n_inner", float64(m.inner), "intermediate_size")
	c.agrees("n_layer", float64(m.layers), "num_hidden_layers")
	c.agrees("layer_norm_epsilon", m.epsilon, "layer_norm_eps")
	c.agrees("rotary_emb_base", scaling.positive("rope_theta", theta), "rope_theta")
	if trained := c.size("max_trained_positions", 2048); c.has("rotary_scaling_factor") && scaling.rotaryType() == "default" && m.positions > trained {
		c.refuse("rotary_scaling_factor", "it applies past %d positions, and is not supported; set max_position_embeddings to that", trained)
	}
	if e.head == HeadSpans {
		c.refuse("architectures", "nomic_bert has no head for question answering")
	}
	m.complete(c, "nomic_bert.", "num_attention_heads", "cls.")
	m.forward = m.run
}

// run takes each weight by Nomic's name, under which transformers also saves it, or by transformers' own.
func (m *nomicBERT) run(g *graph.Encoder, w *checkpoint) {
	attended := m.heads * m.rotary.headSize
	words := m.words(g, w, m.tables(w), m.width)
	cos, sin := m.rotary.encoderTables(g)()
	_, isNomics := w.find("emb_ln.weight")
	named := func(nomics, transformers string) string {
		if isNomics {
			return nomics
		}
		return transformers
	}
	x := m.embed(g, w, words, named("emb_ln", "embeddings.LayerNorm"))
	for i := range m.layers {
		layer := fmt.Sprintf(named("encoder.layers.%d.", "layers.%d."), i)
		dense := func(name string, in, out int) graph.Linear { return w.linear(layer+name, in, out, false) }
		w.skip(layer + "attn.rotary_emb.inv_freq")

		var projections []graph.Linear
		if isNomics {
			projections = splitLinear(dense("attn.Wqkv", m.width, 3*attended), 3)
		} else {
			for _, name := range []string{"q_proj", "k_proj", "v_proj"} {
				projections = append(projections, dense("self_attn."+name, m.width, attended))
			}
		}
		qkv := g.Project(x, projections...)
		branch := g.Attend(graph.SequenceAttention{Query: qkv[0], Key: qkv[1], Value: qkv[2], Cos: cos, Sin: sin, Heads: m.heads, Width: attended})
		if i == m.layers-1 {
			x, branch = g.Narrow(x), g.Narrow(branch)
		}
		branch = g.Linear(branch, dense(named("attn.out_proj", "self_attn.o_proj"), attended, m.width))
		_, x = g.AddNorm(x, branch, m.norm(w, layer+named("norm1", "post_attention_layernorm")))

		branch = m.gatedUnit(g.Builder, x, dense(named("mlp.fc12", "mlp.gate_proj"), m.width, m.inner), dense(named("mlp.fc11", "mlp.up_proj"), m.width, m.inner))
		branch = g.Linear(branch, dense(named("mlp.fc2", "mlp.down_proj"), m.inner, m.width))
		_, x = g.AddNorm(x, branch, m.norm(w, layer+named("norm2", "post_mlp_layernorm")))
	}
	g.Finish(m.applyHead(g, w, x, words))
}

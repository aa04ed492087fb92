package arch

import (
	"fmt"
	"math"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

type gpt2 struct {
	graph.DecoderShape
	width, inner                  int
	epsilon                       float64
	activation                    graph.Activation
	scaleByHeadSize, scaleByLayer bool
	tied                          bool
}

var gpt2Keys = decoderKeys.With(keys.Table{
	Applied: []string{
		"n_embd", "hidden_size", "n_positions", "max_position_embeddings", "n_head", "num_attention_heads", "n_layer", "num_hidden_layers",
		"n_inner", "activation_function", "layer_norm_epsilon", "scale_attn_weights", "scale_attn_by_inverse_layer_idx",
	},
	Harmless: []string{
		// They steer training, or a head that we do not build.
		"attn_pdrop", "embd_pdrop", "resid_pdrop", "summary_activation", "summary_first_dropout", "summary_last_dropout",
		"summary_proj_to_labels", "summary_type", "summary_use_proj",
		// It changes only rounding.
		"reorder_and_upcast_attn",
		// The first checkpoints have them, and nothing reads them.
		"n_ctx", "n_special", "predict_special_tokens",
	},
})

func newGPT2(c *config) *Model {
	c.alias(map[string]string{
		"hidden_size": "n_embd", "max_position_embeddings": "n_positions", "num_attention_heads": "n_head", "num_hidden_layers": "n_layer",
	})
	m := gpt2{
		width:           c.size("n_embd", 768),
		epsilon:         c.number("layer_norm_epsilon", 1e-5),
		activation:      c.activation("activation_function", "gelu_new"),
		scaleByHeadSize: c.flag("scale_attn_weights", true),
		scaleByLayer:    c.flag("scale_attn_by_inverse_layer_idx", false),
		tied:            c.flag("tie_word_embeddings", true),
	}
	m.inner = c.size("n_inner", 4*m.width)
	heads := c.size("n_head", 12)
	m.DecoderShape = graph.DecoderShape{
		Layers:     c.layers("n_layer", 12),
		KVHeads:    heads,
		HeadSize:   m.width / heads,
		Vocabulary: c.size("vocab_size", 50257),
		Context:    c.size("n_positions", 1024),
	}
	if m.width%(8*heads) != 0 {
		c.refuse("n_head", "the attention kernel needs n_embd / n_head to be a multiple of 8, and %d / %d is not", m.width, heads)
	}
	return &Model{Shape: m.DecoderShape, classes: []string{"GPT2LMHeadModel"}, prefixes: []string{"transformer."}, forward: m.forward}
}

func (m gpt2) forward(g *graph.Decoder, w *checkpoint) {
	norm := func(name string) graph.Norm { return w.layerNorm(name, m.width, m.epsilon) }
	// GPT-2 stores its dense layers as [in, out].
	dense := func(x graph.Value, name string, in, out int) graph.Value {
		return g.Linear(x, graph.Linear{
			Weight: weights.Transpose(w.tensor(name+".weight", in, out)),
			Bias:   w.tensor(name+".bias", out),
		})
	}

	words := w.languageModel(g, w.tableAndHead("wte.weight", headWeight, m.tied), m.Vocabulary, m.width)
	h := words.embed()
	branch := g.Rows(g.Table(w.tensor("wpe.weight", m.Context, m.width)), g.Positions)
	var x graph.Value
	for i := range m.Layers {
		layer := fmt.Sprintf("h.%d.", i)
		w.skip(layer+"attn.bias", layer+"attn.masked_bias")

		h, x = g.AddNorm(h, branch, norm(layer+"ln_1"))
		x = dense(x, layer+"attn.c_attn", m.width, 3*m.width)
		x = g.Attend(graph.Attention{Query: x, Heads: m.KVHeads, Scale: m.scale(i)})
		branch = dense(g.Narrow(x), layer+"attn.c_proj", m.width, m.width)

		h, x = g.AddNorm(g.Narrow(h), branch, norm(layer+"ln_2"))
		x = m.activation(g.Builder, dense(x, layer+"mlp.c_fc", m.width, m.inner))
		branch = dense(x, layer+"mlp.c_proj", m.inner, m.width)
	}
	_, x = g.AddNorm(h, branch, norm("ln_f"))
	g.Logits(words.logits(x))
}

func (m gpt2) scale(layer int) float64 {
	scale := 1.0
	if m.scaleByHeadSize {
		scale /= math.Sqrt(float64(m.HeadSize))
	}
	if m.scaleByLayer {
		scale /= float64(layer + 1)
	}
	return scale
}

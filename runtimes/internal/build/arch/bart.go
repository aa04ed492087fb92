package arch

import (
	"fmt"
	"math"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

type bart struct {
	width, vocabulary, positions int
	encoder, decoder             bartStack
	embeddingScale               float64
	activation                   graph.Activation
	tied                         bool
}

type bartStack struct {
	name                 string
	layers, heads, inner int
}

// bartPositionOffset is the row of the first position's embedding.
const bartPositionOffset = 2

var bartKeys = keys.Table{
	Applied: []string{
		"d_model", "hidden_size", "encoder_attention_heads", "num_attention_heads", "encoder_layers", "num_hidden_layers",
		"encoder_ffn_dim", "decoder_attention_heads", "decoder_layers", "decoder_ffn_dim", "max_position_embeddings",
		"activation_function", "scale_embedding", "decoder_start_token_id",
	},
	Harmless: []string{
		// They steer training.
		"activation_dropout", "decoder_layerdrop", "dropout", "encoder_layerdrop",
		// The first checkpoints have them, and nothing reads them.
		"add_bias_logits", "add_final_layer_norm", "classif_dropout", "extra_pos_embeddings",
		"normalize_before", "normalize_embedding", "static_position_embeddings",
	},
}

func readBART(c *config) bart {
	c.alias(map[string]string{"hidden_size": "d_model", "num_attention_heads": "encoder_attention_heads", "num_hidden_layers": "encoder_layers"})
	stack := func(name string) bartStack {
		return bartStack{name, c.layers(name+"_layers", 12), c.size(name+"_attention_heads", 16), c.size(name+"_ffn_dim", 4096)}
	}
	m := bart{
		width:          c.size("d_model", 1024),
		vocabulary:     c.size("vocab_size", 50265),
		positions:      c.size("max_position_embeddings", 1024),
		encoder:        stack("encoder"),
		decoder:        stack("decoder"),
		embeddingScale: 1,
		activation:     c.activation("activation_function", "gelu"),
		tied:           c.flag("tie_word_embeddings", true),
	}
	if c.flag("scale_embedding", false) {
		m.embeddingScale = math.Sqrt(float64(m.width))
	}
	if m.width%m.encoder.heads != 0 || m.width%(8*m.decoder.heads) != 0 {
		c.refuse("d_model", "the attention kernel needs heads whose size is a multiple of 8, and %d does not divide into such", m.width)
	}
	return m
}

func newBART(c *config) *Model {
	m := readBART(c)
	shape := graph.DecoderShape{
		Layers: m.decoder.layers, KVHeads: m.decoder.heads, HeadSize: m.width / m.decoder.heads,
		Vocabulary: m.vocabulary, Context: m.positions, SourceContext: m.positions,
	}
	return &Model{Shape: shape, classes: []string{"BartForConditionalGeneration"}, prefixes: []string{"model."}, encode: m.encode, forward: m.decode}
}

func (m bart) encode(g *graph.SourceEncoder, w *checkpoint) {
	words := g.Rows(g.Table(w.tensor(m.tables(w).sourceTable, m.vocabulary, m.width)), g.Tokens)
	h := m.embed(g.Builder, w, m.encoder, words, g.Positions)
	for i := range m.encoder.layers {
		layer := fmt.Sprintf("encoder.layers.%d.", i)
		project := func(name string) graph.Value { return g.Linear(h, m.projection(w, layer+"self_attn."+name)) }
		x := g.Attend(graph.Attention{
			Query: project("q_proj"), Key: project("k_proj"), Value: project("v_proj"), Heads: m.encoder.heads, Scale: m.scale(m.encoder),
		}, m.width)
		h = m.addAttention(g.Builder, w, h, x, layer+"self_attn")
		h = m.addFeedForward(g.Builder, w, m.encoder, h, layer)
	}
	for i := range m.decoder.layers {
		attention := fmt.Sprintf("decoder.layers.%d.encoder_attn.", i)
		g.Keep(g.Linear(h, m.projection(w, attention+"k_proj")), g.Linear(h, m.projection(w, attention+"v_proj")))
	}
}

func (m bart) decode(g *graph.Decoder, w *checkpoint) {
	words := w.languageModel(g, m.tables(w), m.vocabulary, m.width)
	h := m.embed(g.Builder, w, m.decoder, words.embed(), g.Positions)
	for i := range m.decoder.layers {
		layer := fmt.Sprintf("decoder.layers.%d.", i)
		self := layer + "self_attn."
		x := g.Linear(h, graph.Fuse(m.projection(w, self+"q_proj"), m.projection(w, self+"k_proj"), m.projection(w, self+"v_proj")))
		x = g.Attend(graph.Attention{Query: x, Heads: m.decoder.heads, Scale: m.scale(m.decoder)})
		h = m.addAttention(g.Builder, w, h, x, layer+"self_attn")

		x = g.AttendToSource(g.Linear(h, m.projection(w, layer+"encoder_attn.q_proj")), m.scale(m.decoder))
		h = m.addAttention(g.Builder, w, h, x, layer+"encoder_attn")
		h = m.addFeedForward(g.Builder, w, m.decoder, h, layer)
	}
	logits := words.logits(g.Narrow(h))
	if _, found := w.find("final_logits_bias"); found {
		logits = g.Add(logits, g.Constant(w.tensor("final_logits_bias", 1, m.vocabulary)))
	}
	g.Logits(logits)
}

func (m bart) tables(w *checkpoint) vocabularyWeights {
	w.skip("encoder.version", "decoder.version")
	if m.tied {
		return w.sharing(sharedTable, headWeight, decoderTable, encoderTable)
	}
	// Before transformers 5, the stacks shared a table even with a head of its own.
	names := w.sharing(sharedTable, decoderTable, encoderTable)
	names.head = headWeight
	return names
}

func (m bart) scale(stack bartStack) float64 { return 1 / math.Sqrt(float64(m.width/stack.heads)) }

func (m bart) projection(w *checkpoint, name string) graph.Linear {
	return w.linear(name, m.width, m.width, true)
}

// addNorm ends every block: BART normalizes after the residual add.
func (m bart) addNorm(g *graph.Builder, w *checkpoint, h, branch graph.Value, name string) graph.Value {
	_, normed := g.AddNorm(h, branch, w.layerNorm(name, m.width, 1e-5))
	return normed
}

func (m bart) embed(g *graph.Builder, w *checkpoint, stack bartStack, words, positions graph.Value) graph.Value {
	table := w.tensor(stack.name+".embed_positions.weight", m.positions+bartPositionOffset, m.width)
	places := g.Rows(g.Table(weights.From(table, bartPositionOffset)), positions)
	return m.addNorm(g, w, g.Scale(words, m.embeddingScale), places, stack.name+".layernorm_embedding")
}

func (m bart) addAttention(g *graph.Builder, w *checkpoint, h, attended graph.Value, name string) graph.Value {
	return m.addNorm(g, w, h, g.Linear(attended, m.projection(w, name+".out_proj")), name+"_layer_norm")
}

func (m bart) addFeedForward(g *graph.Builder, w *checkpoint, stack bartStack, h graph.Value, layer string) graph.Value {
	x := m.activation(g, g.Linear(h, w.linear(layer+"fc1", m.width, stack.inner, true)))
	return m.addNorm(g, w, h, g.Linear(x, w.linear(layer+"fc2", stack.inner, m.width, true)), layer+"final_layer_norm")
}

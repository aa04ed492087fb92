package arch

import (
	"fmt"
	"math"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

type whisper struct {
	width, vocabulary, bins int
	encoder, decoder        whisperStack
	activation              graph.Activation
	tied                    bool
}

type whisperStack struct {
	name                            string
	layers, heads, inner, positions int
}

// whisperStride is how many frames make one of the encoder's positions.
const whisperStride = 2

var whisperKeys = seq2seqKeys.With(keys.Table{
	Applied: []string{
		"d_model", "hidden_size", "encoder_attention_heads", "num_attention_heads", "num_key_value_heads", "encoder_layers", "num_hidden_layers",
		"encoder_ffn_dim", "decoder_attention_heads", "decoder_layers", "decoder_ffn_dim", "max_source_positions", "max_target_positions",
		"num_mel_bins", "activation_function", "forced_decoder_ids",
	},
	Harmless: []string{
		// They steer training.
		"activation_dropout", "decoder_layerdrop", "dropout", "encoder_layerdrop", "apply_spec_augment",
		"mask_time_prob", "mask_time_length", "mask_time_min_masks", "mask_feature_prob", "mask_feature_length", "mask_feature_min_masks",
		// They are for a classifier, and for the times of words.
		"use_weighted_layer_sum", "classifier_proj_size", "median_filter_width",
		// transformers works the scale out, and never uses it.
		"scale_embedding",
	},
})

func newWhisper(c *config) *Model {
	c.alias(map[string]string{"hidden_size": "d_model", "num_attention_heads": "encoder_attention_heads", "num_hidden_layers": "encoder_layers"})
	stack := func(name string, positions int) whisperStack {
		return whisperStack{name, c.layers(name+"_layers", 4), c.size(name+"_attention_heads", 6), c.size(name+"_ffn_dim", 1536), positions}
	}
	m := whisper{
		width:      c.size("d_model", 384),
		vocabulary: c.size("vocab_size", 51865),
		bins:       c.size("num_mel_bins", 80),
		encoder:    stack("encoder", c.bounded("max_source_positions", 1500, 1<<16)),
		decoder:    stack("decoder", c.size("max_target_positions", 448)),
		activation: c.activation("activation_function", "gelu"),
		tied:       c.flag("tie_word_embeddings", true),
	}
	c.agrees("num_key_value_heads", float64(m.encoder.heads), "encoder_attention_heads")
	if m.width%m.encoder.heads != 0 || m.width%(8*m.decoder.heads) != 0 {
		c.refuse("d_model", "the attention kernel needs heads whose size is a multiple of 8, and %d does not divide into such", m.width)
	}
	shape := graph.DecoderShape{
		Layers: m.decoder.layers, KVHeads: m.decoder.heads, HeadSize: m.width / m.decoder.heads, Vocabulary: m.vocabulary,
		Context: m.decoder.positions, SourceContext: m.encoder.positions, SourceFrames: whisperStride * m.encoder.positions, SourceBins: m.bins,
	}
	return &Model{Shape: shape, classes: []string{"WhisperForConditionalGeneration"}, prefixes: []string{"model."}, encode: m.encode, forward: m.decode}
}

func (m whisper) encode(g *graph.SourceEncoder, w *checkpoint) {
	frames := m.convolve(g.Builder, w, g.Features(), "encoder.conv1", m.bins, 1)
	frames = m.convolve(g.Builder, w, frames, "encoder.conv2", m.width, whisperStride)
	h, x := g.AddNorm(frames.Value, g.Constant(w.tensor("encoder.embed_positions.weight", m.encoder.positions, m.width)), m.normBefore(w, m.encoder, 0))
	for i := range m.encoder.layers {
		layer := fmt.Sprintf("encoder.layers.%d.", i)
		project := func(name string) graph.Value { return g.Linear(x, m.projection(w, layer+"self_attn.", name)) }
		x = g.Attend(graph.Attention{
			Query: project("q_proj"), Key: project("k_proj"), Value: project("v_proj"), Heads: m.encoder.heads, Scale: m.scale(m.encoder),
		}, m.width)
		h, x = g.AddNorm(h, g.Linear(x, m.projection(w, layer+"self_attn.", "out_proj")), m.norm(w, layer+"final_layer_norm"))
		h, x = g.AddNorm(h, m.feedForward(g.Builder, w, m.encoder, x, layer), m.normBefore(w, m.encoder, i+1))
	}
	for i := range m.decoder.layers {
		attention := fmt.Sprintf("decoder.layers.%d.encoder_attn.", i)
		g.Keep(g.Linear(x, m.projection(w, attention, "k_proj")), g.Linear(x, m.projection(w, attention, "v_proj")))
	}
}

func (m whisper) decode(g *graph.Decoder, w *checkpoint) {
	words := w.languageModel(g, w.tableAndHead(decoderTable, "proj_out.weight", m.tied), m.vocabulary, m.width)
	places := g.Rows(g.Table(w.tensor("decoder.embed_positions.weight", m.decoder.positions, m.width)), g.Positions)
	h, x := g.AddNorm(words.embed(), places, m.normBefore(w, m.decoder, 0))
	for i := range m.decoder.layers {
		layer := fmt.Sprintf("decoder.layers.%d.", i)
		self, source := layer+"self_attn.", layer+"encoder_attn."
		x = g.Linear(x, graph.Fuse(m.projection(w, self, "q_proj"), m.projection(w, self, "k_proj"), m.projection(w, self, "v_proj")))
		x = g.Attend(graph.Attention{Query: x, Heads: m.decoder.heads, Scale: m.scale(m.decoder)})
		h, x = g.AddNorm(h, g.Linear(x, m.projection(w, self, "out_proj")), m.norm(w, layer+"encoder_attn_layer_norm"))

		x = g.AttendToSource(g.Linear(x, m.projection(w, source, "q_proj")), m.scale(m.decoder))
		h, x = g.AddNorm(h, g.Linear(x, m.projection(w, source, "out_proj")), m.norm(w, layer+"final_layer_norm"))
		h, x = g.AddNorm(h, m.feedForward(g.Builder, w, m.decoder, x, layer), m.normBefore(w, m.decoder, i+1))
	}
	g.Logits(words.logits(g.Narrow(x)))
}

func (m whisper) convolve(g *graph.Builder, w *checkpoint, x graph.Frames, name string, channels, stride int) graph.Frames {
	x = g.ConvolveFrames(x, graph.Linear{Weight: w.tensor(name+".weight", m.width, channels, 3), Bias: w.tensor(name+".bias", m.width)}, stride)
	x.Value = graph.GELU(g, x.Value)
	return x
}

func (m whisper) scale(stack whisperStack) float64 {
	return 1 / math.Sqrt(float64(m.width/stack.heads))
}

func (m whisper) projection(w *checkpoint, attention, name string) graph.Linear {
	return w.linear(attention+name, m.width, m.width, name != "k_proj")
}

func (m whisper) norm(w *checkpoint, name string) graph.Norm { return w.layerNorm(name, m.width, 1e-5) }

// normBefore is a layer's first norm or, past the last layer, the stack's own.
func (m whisper) normBefore(w *checkpoint, stack whisperStack, layer int) graph.Norm {
	if layer == stack.layers {
		return m.norm(w, stack.name+".layer_norm")
	}
	return m.norm(w, fmt.Sprintf("%s.layers.%d.self_attn_layer_norm", stack.name, layer))
}

func (m whisper) feedForward(g *graph.Builder, w *checkpoint, stack whisperStack, x graph.Value, layer string) graph.Value {
	x = m.activation(g, g.Linear(x, w.linear(layer+"fc1", m.width, stack.inner, true)))
	return g.Linear(x, w.linear(layer+"fc2", stack.inner, m.width, true))
}

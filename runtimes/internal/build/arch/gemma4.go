package arch

import (
	"fmt"
	"math"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// gemma4 adds to Gemma 3 an embedding for each layer, global layers with heads of their
// own shape, and last layers that borrow the keys and values of earlier ones.
type gemma4 struct {
	graph.DecoderShape
	width, inner, borrowerInner, heads int
	// perLayerWidth is 0 if layers have no embeddings of their own.
	perLayerWidth, perLayerVocabulary int
	epsilon, softCap                  float64
	gatedUnit                         graph.GatedUnit
	activation                        graph.Activation
	kinds                             []*gemma4Kind
	tied, bias                        bool
	// experts has a count of 0 if there are none beside each gated unit.
	experts experts
	// placeholders stand for media, and are read as padding.
	placeholders []int
	padding      int
}

// gemma4Kind is what the local layers have in common, or the global ones.
type gemma4Kind struct {
	// kv is the checkpoint's. The cache's heads may be larger.
	kv            graph.HeadShape
	window        int
	rotary        rotary
	keysAreValues bool
	// lender is the last layer of the kind that has keys of its own, or -1.
	lender int
}

func (m *gemma4) forward(g *graph.Decoder, w *checkpoint) {
	norm := func(name string) graph.Norm { return w.rmsNorm(name, m.width, m.epsilon) }

	g.ReplaceTokens(m.placeholders, m.padding)
	words := w.languageModel(g, w.tableAndHead("embed_tokens.weight", headWeight, m.tied), m.Vocabulary, m.width)
	h := g.Scale(words.embed(), math.Sqrt(float64(m.width)))
	perLayer, attend := m.perLayerInputs(g, w, h), m.attention(g, w)
	x := g.Norm(h, norm("layers.0.input_layernorm"))
	for i, kind := range m.kinds {
		layer := fmt.Sprintf("layers.%d.", i)
		x = g.Linear(g.Narrow(attend(i, x)), w.linear(layer+"self_attn.o_proj", m.heads*kind.kv.Size, m.width, m.bias))
		x = g.Norm(x, norm(layer+"post_attention_layernorm"))
		h, x = g.AddNorm(g.Narrow(h), x, norm(layer+"pre_feedforward_layernorm"))

		inner := m.inner
		if i >= m.Layers {
			inner = m.borrowerInner
		}
		x = m.gatedUnit(g.Builder, x, w.linear(layer+"mlp.gate_proj", m.width, inner, false), w.linear(layer+"mlp.up_proj", m.width, inner, false))
		x = g.Linear(x, w.linear(layer+"mlp.down_proj", inner, m.width, false))
		if m.experts.count > 0 {
			x = g.Add(g.Norm(x, norm(layer+"post_feedforward_layernorm_1")), m.mix(g, w, h, layer))
		}
		x = g.Norm(x, norm(layer+"post_feedforward_layernorm"))

		if perLayer != nil {
			h = g.Add(h, x)
			x = perLayer(i, h)
		}
		scalar := g.Constant(w.tensor(layer+"layer_scalar", 1))
		h, x = g.AddNorm(g.Mul(h, scalar), g.Mul(x, scalar), norm(normAfter(i, len(m.kinds))))
	}
	g.Logits(softCapped(g, words.logits(x), m.softCap))
}

// mix is the experts' branch. Its router has a norm of its own, and a scale for each expert's share.
func (m *gemma4) mix(g *graph.Decoder, w *checkpoint, h graph.Value, layer string) graph.Value {
	gain := weights.Mapped(w.tensor(layer+"router.scale", m.width), func(v float32) float32 { return v / float32(math.Sqrt(float64(m.width))) })
	scores := g.Scores(g.Norm(h, graph.Norm{Weight: gain, Epsilon: m.epsilon}), w.tensor(layer+"router.proj.weight", m.experts.count, m.width))
	mixture := m.experts.mixture(w, layer+"experts", scores)
	mixture.Scales = w.tensor(layer+"router.per_expert_scale", m.experts.count)
	x := g.Mix(g.Norm(h, w.rmsNorm(layer+"pre_feedforward_layernorm_2", m.width, m.epsilon)), mixture)
	return g.Norm(x, w.rmsNorm(layer+"post_feedforward_layernorm_2", m.width, m.epsilon))
}

// attention gives each layer's in turn. Its scores are not scaled, and its values are normalized with no gain.
func (m *gemma4) attention(g *graph.Decoder, w *checkpoint) func(layer int, x graph.Value) graph.Value {
	tables := map[*gemma4Kind]func() (cos, sin graph.Value){}
	for _, kind := range m.kinds {
		tables[kind] = kind.rotary.tables(g)
	}
	return func(layer int, x graph.Value) graph.Value {
		kind, prefix := m.kinds[layer], fmt.Sprintf("layers.%d.self_attn.", layer)
		size, kvHeads := kind.kv.Size, kind.kv.Count
		project := func(name string, heads int) graph.Value {
			return g.Linear(x, w.linear(prefix+name, m.width, heads*size, m.bias))
		}
		query := g.NormHeads(project("q_proj", m.heads), m.heads, w.rmsNorm(prefix+"q_norm", size, m.epsilon))
		if layer >= m.Layers {
			// Google's checkpoints have these, which nothing reads.
			w.skip(prefix+"k_proj.weight", prefix+"k_proj.bias", prefix+"v_proj.weight", prefix+"v_proj.bias", prefix+"k_norm.weight")
			return g.AttendAgain(kind.lender, query, size)
		}
		key := project("k_proj", kvHeads)
		value := key
		if !kind.keysAreValues {
			value = project("v_proj", kvHeads)
		}
		attention := graph.Attention{
			Query: query, Key: g.NormHeads(key, kvHeads, w.rmsNorm(prefix+"k_norm", size, m.epsilon)),
			Value: g.NormHeads(value, kvHeads, graph.Norm{Weight: weights.Filled(1, size), Epsilon: m.epsilon}),
			Heads: m.heads, Scale: 1, Window: kind.window,
		}
		attention.Cos, attention.Sin = tables[kind]()
		return g.AttendPadded(attention, size)
	}
}

// perLayerInputs gives each layer's last branch in turn, or is nil if layers have none. The branch
// gates the sum of a row of the layer's own table and a projection of the token's embedding.
// transformers scales both parts and their sum. Here the norms' gains and epsilons do that.
func (m *gemma4) perLayerInputs(g *graph.Decoder, w *checkpoint, embedded graph.Value) func(layer int, h graph.Value) graph.Value {
	size, layers := m.perLayerWidth, len(m.kinds)
	if size == 0 {
		return nil
	}
	norm := w.rmsNorm("per_layer_projection_norm", size, m.epsilon*float64(m.width))
	norm.Weight = weights.Mapped(norm.Weight, func(gain float32) float32 { return gain / float32(math.Sqrt(float64(size))) })
	projected := g.NormHeads(g.Linear(embedded, w.linear("per_layer_model_projection", m.width, layers*size, false)), layers, norm)
	tokens, joined := g.Tokens, w.tensor("embed_tokens_per_layer.weight", m.perLayerVocabulary, layers*size)
	return func(i int, h graph.Value) graph.Value {
		layer := fmt.Sprintf("layers.%d.", i)
		tokens, projected = g.Narrow(tokens), g.Narrow(projected)
		// Joined, a real model's tables have more elements than an int32 counts.
		input := g.Add(g.Rows(g.Table(weights.Columns(joined, i*size, size)), tokens), g.Columns(projected, i*size, size))
		gate := m.activation(g.Builder, g.Linear(h, w.linear(layer+"per_layer_input_gate", m.width, size, false)))
		x := g.Linear(g.Mul(gate, input), w.linear(layer+"per_layer_projection", size, m.width, false))
		return g.Norm(x, w.rmsNorm(layer+"post_per_layer_input_norm", m.width, m.epsilon*2/float64(size)))
	}
}

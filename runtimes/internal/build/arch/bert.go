package arch

import (
	"cmp"
	"fmt"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// bert is BERT and its close kin, which differ in little but their weights' names.
type bert struct {
	*Encoder
	bertSizes
	names      bertNames
	positions  int
	activation graph.Activation
	// poolActivation follows the first layer of the sequence head, and
	// transformActivation that of the vocabulary head.
	poolActivation, transformActivation graph.Activation
	tied, addsPositions                 bool
	// attention, unless nil, is called once, and then gives what each layer's has beyond BERT's.
	attention func(*graph.Encoder, *checkpoint) func(layer string) graph.SequenceAttention
}

type bertSizes struct {
	width, inner, heads, layers int
	types                       int
	epsilon                     float64
}

var bertBase = bertSizes{width: 768, inner: 3072, heads: 12, layers: 12, types: 2, epsilon: 1e-12}

// bertVocabularies has the sizes that config.json may leave out, where they are not BERT's.
var bertVocabularies = map[string]int{"roberta": 50265, "mpnet": 30527, "deberta-v2": 128100, "nomic_bert": 30528}

type bertNames struct {
	// layer is a format for a layer's prefix. The names up to outputNorm follow it.
	layer                                           string
	query, key, value, attentionOut, attentionNorm  string
	up, down, outputNorm                            string
	pool, classifier                                string
	transform, transformNorm, projector, sharedBias string
}

var bertWeights = bertNames{
	layer: "encoder.layer.%d.",
	query: "attention.self.query", key: "attention.self.key", value: "attention.self.value",
	attentionOut: "attention.output.dense", attentionNorm: "attention.output.LayerNorm",
	up: "intermediate.dense", down: "output.dense", outputNorm: "output.LayerNorm",
	pool: "pooler.dense", classifier: "classifier",
	transform: "cls.predictions.transform.dense", transformNorm: "cls.predictions.transform.LayerNorm",
	projector: "cls.predictions.decoder", sharedBias: "cls.predictions.bias",
}

var distilBERTWeights = bertNames{
	layer: "transformer.layer.%d.",
	query: "attention.q_lin", key: "attention.k_lin", value: "attention.v_lin",
	attentionOut: "attention.out_lin", attentionNorm: "sa_layer_norm",
	up: "ffn.lin1", down: "ffn.lin2", outputNorm: "output_layer_norm",
	pool: "pre_classifier", classifier: "classifier",
	transform: "vocab_transform", transformNorm: "vocab_layer_norm",
	projector: "vocab_projector", sharedBias: "vocab_projector.bias",
}

var bertKeys = encoderKeys.With(keys.Table{
	Applied: []string{
		"hidden_size", "intermediate_size", "num_attention_heads", "num_hidden_layers", "max_position_embeddings",
		"type_vocab_size", "hidden_act", "layer_norm_eps",
	},
	Harmless: []string{
		// They steer training.
		"attention_probs_dropout_prob", "hidden_dropout_prob",
		// It only turns off a check of the sizes.
		"embedding_size",
		// The first checkpoints have them, and nothing reads them.
		"directionality", "pooler_fc_size", "pooler_num_attention_heads", "pooler_num_fc_layers", "pooler_size_per_head", "pooler_type",
	},
	// transformers 5 dropped the relative kinds.
	Refused: map[string][]string{"position_embedding_type": {`"absolute"`}},
})

var distilBERTKeys = encoderKeys.With(keys.Table{
	Applied: []string{
		"dim", "hidden_size", "n_heads", "num_attention_heads", "n_layers", "num_hidden_layers",
		"hidden_dim", "max_position_embeddings", "activation",
	},
	Harmless: []string{
		// They steer training.
		"dropout", "qa_dropout", "seq_classif_dropout",
		// Checkpoints store that table.
		"sinusoidal_pos_embds",
		// The first checkpoints have it, and nothing reads it.
		"tie_weights_",
	},
})

func readBERT(c *config, e *Encoder) {
	newBERT(c, e, bertBase).complete(c, "bert.", "num_attention_heads", "cls.")
}

func readRoBERTa(c *config, e *Encoder) {
	newRoBERTa(c, e, c.number("pad_token_id", 1)).complete(c, "roberta.", "num_attention_heads", "lm_head.")
}

func newRoBERTa(c *config, e *Encoder, padding float64) *bert {
	m := newBERT(c, e, bertBase)
	m.names.pool, m.names.classifier = "classifier.dense", "classifier.out_proj"
	m.names.transform, m.names.transformNorm = "lm_head.dense", "lm_head.layer_norm"
	m.names.projector, m.names.sharedBias = "lm_head.decoder", "lm_head.bias"
	m.transformActivation = graph.GELU
	if padding < 0 || padding+2 > float64(m.positions) {
		c.refuse("pad_token_id", "%v leaves none of the %d positions for the text", padding, m.positions)
	}
	e.Shape.FirstPosition, e.Shape.SkipsPadding = int(padding)+1, true
	return m
}

// newBERT takes the sizes that config.json may leave out.
func newBERT(c *config, e *Encoder, usual bertSizes) *bert {
	types := 0
	if c.number("type_vocab_size", float64(usual.types)) != 0 {
		types = c.size("type_vocab_size", usual.types)
	}
	activation := c.activation("hidden_act", "gelu")
	return &bert{
		Encoder: e, names: bertWeights,
		bertSizes: bertSizes{
			width: c.size("hidden_size", usual.width), inner: c.size("intermediate_size", usual.inner), heads: c.size("num_attention_heads", usual.heads),
			layers: c.layers("num_hidden_layers", usual.layers), types: types, epsilon: c.positive("layer_norm_eps", usual.epsilon),
		},
		positions: c.size("max_position_embeddings", 512), addsPositions: true,
		activation: activation, transformActivation: activation, poolActivation: graph.Tanh,
	}
}

func readDistilBERT(c *config, e *Encoder) {
	c.alias(map[string]string{"hidden_size": "dim", "num_attention_heads": "n_heads", "num_hidden_layers": "n_layers"})
	activation := c.activation("activation", "gelu")
	m := &bert{
		Encoder: e, names: distilBERTWeights,
		bertSizes: bertSizes{
			width: c.size("dim", 768), inner: c.size("hidden_dim", 3072), heads: c.size("n_heads", 12), layers: c.layers("n_layers", 6), epsilon: 1e-12,
		},
		positions: c.size("max_position_embeddings", 512), addsPositions: true,
		activation: activation, transformActivation: activation, poolActivation: graph.ReLU,
	}
	m.complete(c, "distilbert.", "n_heads", "vocab_")
}

func (m *bert) complete(c *config, basePrefix, headsKey, pretrainingHead string) {
	if m.width%m.heads != 0 {
		c.refuse(headsKey, "%d does not divide the hidden size, %d", m.heads, m.width)
	}
	m.tied = c.flag("tie_word_embeddings", true)
	vocabulary := cmp.Or(bertVocabularies[c.text("model_type", "")], 30522)
	m.Shape.Vocabulary, m.Shape.Width = c.size("vocab_size", vocabulary), m.width
	m.Shape.Context, m.Shape.TokenTypes = m.positions-m.Shape.FirstPosition, m.types
	m.basePrefix, m.forward = basePrefix, m.run
	m.spare = []string{"embeddings.position_ids", "embeddings.token_type_ids", "pooler.", pretrainingHead}
	if m.isHeadless() {
		m.spare = append(m.spare, "classifier.", "pre_classifier.", "qa_outputs.")
	}
}

func (m *bert) run(g *graph.Encoder, w *checkpoint) {
	attentionOf := func(string) graph.SequenceAttention { return graph.SequenceAttention{} }
	if m.attention != nil {
		attentionOf = m.attention(g, w)
	}
	words := m.words(g, w, m.tables(w), m.width)
	x := m.embed(g, w, words, "embeddings.LayerNorm")
	for i := range m.layers {
		layer := fmt.Sprintf(m.names.layer, i)
		square := func(name string) graph.Linear { return w.linear(layer+name, m.width, m.width, true) }

		qkv := g.Project(x, square(m.names.query), square(m.names.key), square(m.names.value))
		attention := attentionOf(layer)
		attention.Query, attention.Key, attention.Value, attention.Heads, attention.Width = qkv[0], qkv[1], qkv[2], m.heads, m.width
		branch := g.Attend(attention)
		if i == m.layers-1 {
			x, branch = g.Narrow(x), g.Narrow(branch)
		}
		_, x = g.AddNorm(x, g.Linear(branch, square(m.names.attentionOut)), m.norm(w, layer+m.names.attentionNorm))

		branch = m.activation(g.Builder, g.Linear(x, w.linear(layer+m.names.up, m.width, m.inner, true)))
		branch = g.Linear(branch, w.linear(layer+m.names.down, m.inner, m.width, true))
		_, x = g.AddNorm(x, branch, m.norm(w, layer+m.names.outputNorm))
	}
	g.Finish(m.applyHead(g, w, x, words))
}

func (m *bert) embed(g *graph.Encoder, w *checkpoint, words encoderWords, norm string) graph.Value {
	rows := func(name string, count int, indices graph.Value) graph.Value {
		return g.Rows(g.Table(w.tensor("embeddings."+name+".weight", count, m.width)), indices)
	}
	x := words.embed()
	if m.types > 0 {
		x = g.Add(x, rows("token_type_embeddings", m.types, g.Types))
	}
	if !m.addsPositions {
		return g.Norm(x, m.norm(w, norm))
	}
	_, x = g.AddNorm(x, rows("position_embeddings", m.positions, g.Positions), m.norm(w, norm))
	return x
}

func (m *bert) tables(w *checkpoint) vocabularyWeights {
	return w.tableAndHead("embeddings.word_embeddings.weight", m.names.projector+".weight", m.tied)
}

func (m *bert) applyHead(g *graph.Encoder, w *checkpoint, x graph.Value, words encoderWords) graph.Value {
	dense := func(x graph.Value, name string, out int) graph.Value {
		return g.Linear(x, w.linear(name, m.width, out, true))
	}
	switch m.head {
	case HeadSequence:
		return dense(m.poolActivation(g.Builder, dense(x, m.names.pool, m.width)), m.names.classifier, m.labels)
	case HeadTokens:
		return dense(x, "classifier", m.labels)
	case HeadSpans:
		return dense(x, "qa_outputs", 2)
	case HeadVocabulary:
		x = g.Norm(m.transformActivation(g.Builder, dense(x, m.names.transform, m.width)), m.norm(w, m.names.transformNorm))
		return words.logits(x, w.tensor(w.anyOf(m.names.projector+".bias", m.names.sharedBias), m.Shape.Vocabulary))
	default:
		return x
	}
}

// norm takes the names that checkpoints converted from TensorFlow have, too.
func (m *bert) norm(w *checkpoint, name string) graph.Norm {
	return graph.Norm{
		Weight:  w.tensor(w.anyOf(name+".weight", name+".gamma"), m.width),
		Bias:    w.tensor(w.anyOf(name+".bias", name+".beta"), m.width),
		Epsilon: m.epsilon,
	}
}

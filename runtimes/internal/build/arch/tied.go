package arch

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// Tying only fills in what a checkpoint leaves out. Where it stores two weights
// that config.json calls tied, transformers uses each in its own place.

const headWeight = "lm_head.weight"

// vocabularyWeights names the weights that have a row for each token.
type vocabularyWeights struct {
	// sourceTable is the encoder's, in an encoder-decoder.
	sourceTable, table, head string
}

// tableAndHead is for a model with one stack.
func (c *checkpoint) tableAndHead(table, head string, tied bool) vocabularyWeights {
	if !tied {
		return vocabularyWeights{table: table, head: head}
	}
	return vocabularyWeights{table: c.anyOf(table, head), head: c.anyOf(head, table)}
}

const (
	sharedTable  = "shared.weight"
	encoderTable = "encoder.embed_tokens.weight"
	decoderTable = "decoder.embed_tokens.weight"
)

// sharing is for an encoder-decoder. The first of standIns that the checkpoint
// has takes the place of each weight that it lacks.
func (c *checkpoint) sharing(standIns ...string) vocabularyWeights {
	shared := c.anyOf(standIns...)
	return vocabularyWeights{c.anyOf(encoderTable, shared), c.anyOf(decoderTable, shared), c.anyOf(headWeight, shared)}
}

// isSame lets two weights that are equal be stored once.
func (c *checkpoint) isSame(name, other string, shape ...int) bool {
	if name == other {
		return true
	}
	equal, err := weights.Equal(c.tensor(name, shape...), c.tensor(other, shape...))
	c.fail(err)
	return equal
}

// languageModel is the embedding table and the head that share a vocabulary.
type languageModel struct {
	g     *graph.Decoder
	table graph.Value
	// untied is nil when the table is the head too.
	untied weights.Tensor
}

func (c *checkpoint) languageModel(g *graph.Decoder, names vocabularyWeights, vocabulary, width int) languageModel {
	table := c.tensor(names.table, vocabulary, width)
	if c.isSame(names.table, names.head, vocabulary, width) {
		return languageModel{g: g, table: g.TiedTable(table)}
	}
	return languageModel{g, g.Table(table), c.tensor(names.head, vocabulary, width)}
}

func (m languageModel) embed() graph.Value { return m.g.Rows(m.table, m.g.Tokens) }

func (m languageModel) logits(x graph.Value) graph.Value {
	if m.untied != nil {
		return m.g.Head(x, graph.Linear{Weight: m.untied})
	}
	return m.g.TiedHead(x, m.table)
}

// encoderWords is an encoder's embedding table, and its head for masks if that is wanted.
type encoderWords struct {
	g     *graph.Encoder
	table graph.Value
	// untied is nil when the table is the head too.
	untied weights.Tensor
}

func (e *Encoder) words(g *graph.Encoder, w *checkpoint, names vocabularyWeights, width int) encoderWords {
	table := w.tensor(names.table, e.Shape.Vocabulary, width)
	switch {
	case e.head != HeadVocabulary:
		return encoderWords{g: g, table: g.Table(table)}
	case w.isSame(names.table, names.head, e.Shape.Vocabulary, width):
		return encoderWords{g: g, table: g.TiedTable(table)}
	}
	return encoderWords{g, g.Table(table), w.tensor(names.head, e.Shape.Vocabulary, width)}
}

func (m encoderWords) embed() graph.Value { return m.g.Rows(m.table, m.g.Tokens) }

// logits takes a nil bias for none.
func (m encoderWords) logits(x graph.Value, bias weights.Tensor) graph.Value {
	if m.untied != nil {
		return m.g.Linear(x, graph.Linear{Weight: m.untied, Bias: bias})
	}
	if x = m.g.TiedLinear(x, m.table); bias == nil {
		return x
	}
	return m.g.Add(x, m.g.Constant(bias))
}

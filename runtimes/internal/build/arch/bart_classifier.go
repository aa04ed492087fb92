package arch

import (
	"fmt"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
)

// bartClassifier gives the text to both stacks, and reads the decoder's state
// at the last token. The decoder sees it all at once, so nothing is cached.
type bartClassifier struct {
	bart
	labels, startToken int
}

func readBARTClassifier(c *config, e *Encoder) {
	m := bartClassifier{bart: readBART(c), labels: e.labels, startToken: int(c.number("decoder_start_token_id", 2))}
	if e.head != HeadSequence {
		c.refuse("architectures", "for bart we build BartForConditionalGeneration and BartForSequenceClassification")
	}
	if m.startToken < 0 || m.startToken >= m.vocabulary {
		c.refuse("decoder_start_token_id", "%d is not among the %d tokens", m.startToken, m.vocabulary)
	}
	e.Shape = graph.EncoderShape{Vocabulary: m.vocabulary, Context: m.positions, ReadsLast: true}
	e.basePrefix, e.forward = "model.", m.run
}

func (m bartClassifier) run(g *graph.Encoder, w *checkpoint) {
	attend := func(stack bartStack, h, source graph.Value, name string, causal bool) graph.Value {
		kv := g.Project(source, m.projection(w, name+".k_proj"), m.projection(w, name+".v_proj"))
		x := g.Attend(graph.SequenceAttention{
			Query: g.Linear(h, m.projection(w, name+".q_proj")), Key: kv[0], Value: kv[1], Heads: stack.heads, Width: m.width, Causal: causal,
		})
		return m.addAttention(g.Builder, w, h, x, name)
	}
	names := m.tables(w)
	words := g.Table(w.tensor(names.sourceTable, m.vocabulary, m.width))

	source := m.embed(g.Builder, w, m.encoder, g.Rows(words, g.Tokens), g.Positions)
	for i := range m.encoder.layers {
		layer := fmt.Sprintf("encoder.layers.%d.", i)
		source = m.addFeedForward(g.Builder, w, m.encoder, attend(m.encoder, source, source, layer+"self_attn", false), layer)
	}

	if !w.isSame(names.sourceTable, names.table, m.vocabulary, m.width) {
		words = g.Table(w.tensor(names.table, m.vocabulary, m.width))
	}
	h := m.embed(g.Builder, w, m.decoder, g.Rows(words, g.ShiftedTokens(m.startToken)), g.Positions)
	for i := range m.decoder.layers {
		layer := fmt.Sprintf("decoder.layers.%d.", i)
		h = attend(m.decoder, h, h, layer+"self_attn", true)
		if h = attend(m.decoder, h, source, layer+"encoder_attn", false); i == m.decoder.layers-1 {
			h = g.Narrow(h)
		}
		h = m.addFeedForward(g.Builder, w, m.decoder, h, layer)
	}
	h = graph.Tanh(g.Builder, g.Linear(h, m.projection(w, "classification_head.dense")))
	g.Finish(g.Linear(h, w.linear("classification_head.out_proj", m.width, m.labels, true)))
}

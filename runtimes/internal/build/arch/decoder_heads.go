package arch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// stack is a decoder without its language head.
type stack struct {
	width int
	tied  bool
	// window is that of the layers that slide, or 0 if none does.
	window int
	// states runs the layers and the last norm.
	states func(g *graph.Decoder, w *checkpoint, embedded graph.Value) graph.Value
	// finishLogits is what follows the product with the language head.
	finishLogits func(g *graph.Decoder, logits graph.Value) graph.Value
}

// headedDecoder reads whole texts with a decoder's layers, under one of an encoder's heads.
type headedDecoder struct {
	*Encoder
	*stack
	layers            graph.DecoderShape
	causal, tokenBias bool
}

// decoderHeadKeys are added to those of a family that generates.
var decoderHeadKeys = classifierKeys.With(keys.Table{Applied: []string{"is_causal", "token_classification_bias"}})

// headed takes a family that has a stack, and the heads of labels that transformers has for it.
func headed(modelType string, labelled ...Head) encoderFamily {
	family := families[modelType]
	table := family.keys.With(decoderHeadKeys)
	if modelType == "gemma3_text" {
		table = table.With(keys.Table{Applied: []string{"use_bidirectional_attention"}})
	}
	return encoderFamily{func(c *config, e *Encoder) {
		decoder := family.read(c)
		if !e.isHeadless() && e.head != HeadAnswers && !slices.Contains(labelled, e.head) {
			c.refuse("architectures", "%s has no head for %s", modelType, e.head)
		}
		if classes := c.texts("architectures"); len(classes) > 0 && !decoder.isRelatedClass(classes[0]) {
			c.refuse("architectures", "%.60s is not supported; for %s we build %s, the bare model and its classifiers", classes[0], modelType, decoder.classes[0])
		}
		c.refuseCodeFor("AutoModelForSequenceClassification", "AutoModelForTokenClassification")
		readHeadedDecoder(c, e, decoder)
	}, table}
}

// isRelatedClass knows transformers' own classes. Any other may attend or pool in a way of its own.
func (m *Model) isRelatedClass(class string) bool {
	for _, suffix := range []string{"Model", "ForCausalLM", "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering"} {
		if stem, found := strings.CutSuffix(class, suffix); found {
			return m.isClass(strings.TrimSuffix(stem, "Text") + "ForCausalLM")
		}
	}
	return false
}

func readHeadedDecoder(c *config, e *Encoder, decoder *Model) {
	m := headedDecoder{e, decoder.stack, decoder.Shape, c.flag("is_causal", true), c.flag("token_classification_bias", true)}
	e.Shape = graph.EncoderShape{Vocabulary: m.layers.Vocabulary, Context: cmp.Or(m.layers.ShortContext, m.layers.Context), Width: m.width, ReadsLast: true}

	// A window counts the token itself. Looking both ways, Gemma's spans both sides and any other's each.
	window := m.window
	switch {
	case c.flag("use_bidirectional_attention", false):
		if m.causal && c.has("is_causal") {
			c.refuse("is_causal", "true contradicts use_bidirectional_attention")
		}
		m.causal, window = false, window/2+1
	case !m.causal:
		window++
	}
	if m.window > 0 && window < e.Shape.Context {
		e.Shape.Window = window
	}

	if e.head == HeadSequence && c.has("pad_token_id") {
		e.Shape.Padding = new(int32(c.number("pad_token_id", 0)))
	}
	e.basePrefix, e.forward, e.spare = "model.", m.run, []string{"lm_head."}
	if e.isHeadless() {
		e.spare = append(e.spare, "score.", "qa_outputs.")
	}
}

func (m headedDecoder) run(g *graph.Encoder, w *checkpoint) {
	names, layers := w.tableAndHead("embed_tokens.weight", headWeight, m.tied), g.AsDecoder(m.layers, m.causal)
	x := m.states(layers, w, g.Rows(g.Table(w.tensor(names.table, m.Shape.Vocabulary, m.width)), g.Tokens))
	switch m.head {
	case HeadSequence, HeadTokens:
		g.Finish(g.Linear(x, w.linear("score", m.width, m.labels, m.head == HeadTokens && m.tokenBias)))
	case HeadAnswers:
		head := w.tensor(names.head, m.Shape.Vocabulary, m.width)
		rows := weights.Picked(head, len(m.answers), func(row int) int { return int(m.answers[row]) })
		// What counts is the difference of two large logits, which 16 bits would blur.
		g.FinishInFloat32(x, func(x graph.Value) graph.Value {
			return m.finishLogits(layers, g.Linear(x, graph.Linear{Weight: rows}))
		})
	default:
		g.Finish(x)
	}
}

package arch

import (
	"math"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// deberta is BERT whose scores also have terms for the distance from query to key. It covers v2 and v3.
type deberta struct {
	*bert
	// There are 2*span buckets. If logReach is set, those past span/2 are spaced by logarithm up to it.
	span, logReach int
	// The terms are those of a query with a distance, and of a key with one.
	queryTerm, keyTerm            bool
	relative, sharesKeys, hasNorm bool
}

var debertaKeys = bertKeys.With(keys.Table{
	Applied: []string{
		"relative_attention", "max_relative_positions", "position_buckets", "pos_att_type", "share_att_key", "norm_rel_ebd",
		"position_biased_input", "pooler_hidden_act", "pooler_hidden_size", "embedding_size", "attention_head_size", "legacy",
	},
	Harmless: []string{
		// They steer training.
		"pooler_dropout", "cls_dropout",
		// They belong to the convolution, which is refused.
		"conv_act", "conv_groups",
	},
	Refused: map[string][]string{"conv_kernel_size": {"0"}},
})

func readDeBERTa(c *config, e *Encoder) {
	m := &deberta{
		bert:     newBERT(c, e, bertSizes{width: 1536, inner: 6144, heads: 24, layers: 24, epsilon: 1e-7}),
		relative: c.flag("relative_attention", false), sharesKeys: c.flag("share_att_key", false),
		hasNorm: slices.Contains(choices(c.text("norm_rel_ebd", "")), "layer_norm"),
	}
	m.names.query, m.names.key, m.names.value = "attention.self.query_proj", "attention.self.key_proj", "attention.self.value_proj"
	m.poolActivation, m.addsPositions, m.attention = c.activation("pooler_hidden_act", "gelu"), c.flag("position_biased_input", true), m.attend
	for _, key := range []string{"embedding_size", "pooler_hidden_size"} {
		c.agrees(key, float64(m.width), "hidden_size")
	}
	c.agrees("attention_head_size", float64(m.width/m.heads), "hidden_size / num_attention_heads")

	var terms []string
	if text, isText := c.values["pos_att_type"].(string); isText {
		terms = choices(text)
	} else {
		terms = c.texts("pos_att_type")
	}
	m.queryTerm, m.keyTerm = slices.Contains(terms, "c2p"), slices.Contains(terms, "p2c")
	m.Shape.Biased = m.relative && (m.queryTerm || m.keyTerm)
	if m.span = m.positions; c.number("max_relative_positions", -1) >= 1 {
		m.span = c.size("max_relative_positions", 0)
	}
	if c.number("position_buckets", -1) > 0 {
		m.span, m.logReach = c.size("position_buckets", 0), m.span
		if m.Shape.Biased && (m.span < 2 || m.logReach-1 <= m.span/2) {
			c.refuse("position_buckets", "%d does not suit a largest distance of %d", m.span, m.logReach)
		}
	}

	m.complete(c, "deberta.", "num_attention_heads", "cls.")
	if !c.flag("legacy", true) {
		// This head multiplies by the table itself.
		const head = "lm_predictions.lm_head."
		m.names.transform, m.names.transformNorm, m.names.sharedBias = head+"dense", head+"LayerNorm", head+"bias"
		m.names.projector, m.tied = head+"decoder", true
	}
	// Pretraining left these in the published checkpoints.
	m.spare = append(m.spare, "lm_predictions.", "mask_predictions.", "embeddings.position_embeddings.", "embeddings.word_embeddings._weight")
	if !m.Shape.Biased {
		m.spare = append(m.spare, "encoder.rel_embeddings.", "encoder.LayerNorm.")
	}
}

// choices reads a list that is written as "a|b".
func choices(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r == '|' || r == ' ' })
}

// attend projects the buckets' embeddings now, since they depend on no text.
func (m *deberta) attend(g *graph.Encoder, w *checkpoint) func(layer string) graph.SequenceAttention {
	terms := 1
	for _, has := range []bool{m.queryTerm, m.keyTerm} {
		if has {
			terms++
		}
	}
	scale := 1 / math.Sqrt(float64(terms*m.width/m.heads))
	if !m.Shape.Biased {
		return func(string) graph.SequenceAttention { return graph.SequenceAttention{Scale: scale} }
	}
	embeddings := w.values(w.tensor("encoder.rel_embeddings.weight", 2*m.span, m.width))
	if m.hasNorm {
		w.normalize(embeddings, m.norm(w, "encoder.LayerNorm"))
	}
	buckets := g.Buckets(2*m.span, m.bucket)
	return func(layer string) graph.SequenceAttention {
		project := func(wanted bool, name string) []float32 {
			if !wanted {
				return nil
			} else if !m.sharesKeys {
				name = "pos_" + name
			}
			return w.project(embeddings, w.linear(layer+"attention.self."+name, m.width, m.width, true))
		}
		return graph.SequenceAttention{Scale: scale, Relative: &graph.RelativeScores{
			Buckets: buckets, ForQueries: project(m.queryTerm, "key_proj"), ForKeys: project(m.keyTerm, "query_proj"),
		}}
	}
}

// bucket rounds to float32 where transformers does.
func (m *deberta) bucket(ahead int) int {
	steps, exact := max(ahead, -ahead), m.span/2
	if m.logReach > 0 && steps > exact {
		log := func(x int) float32 { return float32(math.Log(float64(float32(x) / float32(exact)))) }
		steps = exact + int(math.Ceil(float64(log(steps)/log(m.logReach-1)*float32(exact-1))))
	}
	if ahead > 0 {
		return max(m.span-steps, 0)
	}
	return min(m.span+steps, 2*m.span-1)
}

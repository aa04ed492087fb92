package arch

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// MPNet is RoBERTa with T5's biases by distance, which all of its layers share.
// transformers fixes these, whatever config.json says.
const (
	mpnetBuckets = 32
	mpnetReach   = 128
	mpnetPadding = 1
)

var mpnetKeys = bertKeys.With(keys.Table{Applied: []string{"relative_attention_num_buckets"}, Harmless: []string{"type_vocab_size"}})

func readMPNet(c *config, e *Encoder) {
	m := newRoBERTa(c, e, mpnetPadding)
	m.names.query, m.names.key, m.names.value = "attention.attn.q", "attention.attn.k", "attention.attn.v"
	m.names.attentionOut, m.names.attentionNorm = "attention.attn.o", "attention.LayerNorm"
	m.types, m.Shape.Biased = 0, true
	stored := c.size("relative_attention_num_buckets", mpnetBuckets)
	if stored < mpnetBuckets {
		c.refuse("relative_attention_num_buckets", "%d is fewer than the %d that MPNet uses", stored, mpnetBuckets)
	}
	m.attention = func(g *graph.Encoder, w *checkpoint) func(string) graph.SequenceAttention {
		biases := w.values(weights.Rows(w.tensor("encoder.relative_attention_bias.weight", stored, m.heads), 0, mpnetBuckets))
		const columns = 2*mpnetReach + 1
		bias := g.DistanceBias(weights.Computed(func(i int) float32 {
			return biases[twoSidedBucket(i%columns-mpnetReach, mpnetBuckets, mpnetReach)*m.heads+i/columns]
		}, m.heads, columns))
		return func(string) graph.SequenceAttention { return graph.SequenceAttention{Bias: bias} }
	}
	m.complete(c, "mpnet.", "num_attention_heads", "lm_head.")
}

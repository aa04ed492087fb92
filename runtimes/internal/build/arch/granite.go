package arch

import "github.com/ortserve/ortserve/runtimes/internal/keys"

var graniteKeys = llamaKeys.With(keys.Table{
	Applied: []string{"embedding_multiplier", "attention_multiplier", "residual_multiplier", "logits_scaling"},
	Refused: map[string][]string{"sliding_window": nil, "layer_types": nil},
})

// newGranite is Llama with four multipliers.
func newGranite(c *config) *Model {
	m := readLlama(c, llamaDefaults{inner: 11008, vocabulary: 32000, context: 2048})
	m.readBiases(c)
	m.scoreScale, m.logitScale = c.positive("attention_multiplier", 1), 1/c.positive("logits_scaling", 1)
	// Only norms read the residual stream. So dividing it, and their epsilon, spares every branch a product.
	residual := c.positive("residual_multiplier", 1)
	m.embeddingScale, m.epsilon = c.positive("embedding_multiplier", 1)/residual, m.epsilon/(residual*residual)
	return m.model("GraniteForCausalLM")
}

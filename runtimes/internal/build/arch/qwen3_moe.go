package arch

import (
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

var qwenExpertKeys = keys.Table{
	Applied: []string{"num_experts", "num_experts_per_tok", "moe_intermediate_size"},
	// They are for training's loss.
	Harmless: []string{"output_router_logits", "router_aux_loss_coef"},
}

var qwen3MoEKeys = llamaFamilyKeys.With(qwenExpertKeys).With(keys.Table{
	Applied: []string{"attention_bias", "use_sliding_window", "num_local_experts", "norm_topk_prob", "decoder_sparse_step", "mlp_only_layers"},
	// Published files have it, but either every layer slides or none does.
	Harmless: []string{"max_window_layers"},
})

// newQwen3MoE is Qwen3 with a mixture of experts in place of a layer's gated unit.
func newQwen3MoE(c *config) *Model {
	c.alias(map[string]string{"num_local_experts": "num_experts"})
	m := readLlama(c, llamaDefaults{width: 2048, inner: 6144, layers: 24, kvHeads: 4, vocabulary: 151936, context: 32768})
	m.qkNorm = true
	m.qkvBias = c.flag("attention_bias", false)
	m.outputBias = m.qkvBias
	window := 0
	if c.flag("use_sliding_window", false) {
		window = readWindow(c)
	}
	if m.windows = readWindows(c, m.Layers, window, everyLayer); slices.Min(m.windows) != window {
		c.refuse("layer_types", "qwen3_moe gives its window to every layer; remove the key, or set use_sliding_window to false")
	}

	e := readExperts(c, "num_experts_per_tok", experts{
		count: 128, picks: 8, width: m.width, inner: 768, activation: c.text("hidden_act", "silu"), normalizes: c.flag("norm_topk_prob", false),
	})
	step, denseLayers := c.size("decoder_sparse_step", 1), c.numbers("mlp_only_layers")
	m.feedForward = func(g *graph.Builder, w *checkpoint, x graph.Value, layer int) graph.Value {
		if (layer+1)%step != 0 || slices.Contains(denseLayers, float64(layer)) {
			return m.denseFeedForward(g, w, x, layer)
		}
		prefix := fmt.Sprintf("layers.%d.mlp.", layer)
		return g.Mix(x, e.mixture(w, prefix+"experts", g.Scores(x, w.tensor(prefix+"gate.weight", e.count, e.width))))
	}
	return m.model("Qwen3MoeForCausalLM")
}

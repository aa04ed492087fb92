package arch

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

var qwen35MoEKeys = qwen35FamilyKeys.With(qwenExpertKeys).With(keys.Table{
	Applied: []string{"shared_expert_intermediate_size"},
	// The dense relatives read it.
	Harmless: []string{"intermediate_size"},
	// transformers always normalizes, and has experts in every layer.
	Refused: map[string][]string{"norm_topk_prob": {"true"}, "decoder_sparse_step": {"1"}},
})

// newQwen35MoE is Qwen3.5 with a mixture in each layer, and beside it an expert that every token has.
func newQwen35MoE(c *config) *Model {
	m := readQwen35(c, qwen35Defaults{width: 2048, layers: 40, kvHeads: 2})
	e := readExperts(c, "num_experts_per_tok", experts{count: 256, picks: 8, width: m.width, inner: 512, activation: "silu", normalizes: true})
	inner, gatedUnit := c.size("shared_expert_intermediate_size", 512), c.gatedUnit("hidden_act", "silu")
	m.feedForward = func(g *graph.Decoder, w *checkpoint, x graph.Value, prefix string) graph.Value {
		shared := func(name string, in, out int) graph.Linear {
			return w.linear(prefix+"shared_expert."+name, in, out, false)
		}
		mixture := e.mixture(w, prefix+"experts", g.Scores(x, w.tensor(prefix+"gate.weight", e.count, m.width)))
		mixture.Shared = g.Linear(gatedUnit(g.Builder, x, shared("gate_proj", m.width, inner), shared("up_proj", m.width, inner)), shared("down_proj", inner, m.width))
		mixture.SharedScore = g.Scores(x, w.tensor(prefix+"shared_expert_gate.weight", 1, m.width))
		return g.Mix(x, mixture)
	}
	return m.model("Qwen3_5MoeForCausalLM")
}

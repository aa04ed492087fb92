package arch

import (
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

var phi3Keys = llamaFamilyKeys.With(keys.Table{
	Applied:  []string{"partial_rotary_factor"},
	Harmless: []string{"embd_pdrop", "resid_pdrop"},
	// Microsoft's files have these, which transformers does not read.
	Refused: map[string][]string{
		"attention_bias": {"false"}, "mlp_bias": {"false"}, "lm_head_bias": {"false"},
		"full_attn_mod": {"1"}, "interpolate_factor": {"1"}, "layer_types": nil,
	},
})

// newPhi3 is Llama with joined projections, and LongRoPE on a part of each head.
func newPhi3(c *config) *Model {
	c.dropCodeFor("modeling_phi3.Phi3ForCausalLM")
	m := readLlama(c, llamaDefaults{
		width: 3072, inner: 8192, vocabulary: 32064, context: 4096, epsilon: 1e-5, readRotary: readPhi3Rotary,
	})
	if short := m.rotary.short; short != nil {
		m.ShortContext = short.positions
	}
	if c.has("sliding_window") {
		m.windows = slices.Repeat([]int{readWindow(c)}, m.Layers)
	}
	m.readQKV = func(w *checkpoint, prefix string) (query, key, value graph.Linear) {
		width, kvWidth := m.heads*m.headSize, m.KVHeads*m.headSize
		joined := w.tensor(prefix+"qkv_proj.weight", width+2*kvWidth, m.width)
		return graph.Linear{Weight: m.rotary.pairUp(weights.Rows(joined, 0, width))},
			graph.Linear{Weight: m.rotary.pairUp(weights.Rows(joined, width, kvWidth))},
			graph.Linear{Weight: weights.Rows(joined, width+kvWidth, kvWidth)}
	}
	m.readGateAndUp = func(w *checkpoint, prefix string) (gate, up graph.Linear) {
		joined := w.tensor(prefix+"gate_up_proj.weight", 2*m.inner, m.width)
		return graph.Linear{Weight: weights.Rows(joined, 0, m.inner)}, graph.Linear{Weight: weights.Rows(joined, m.inner, m.inner)}
	}
	return m.model("Phi3ForCausalLM")
}

func readPhi3Rotary(c *config, headSize, positions int) rotary {
	scaling := c.rotaryObject()
	turning := c.turning(headSize, scaling.positive("partial_rotary_factor", c.positive("partial_rotary_factor", 1)))
	r := newRotary(scaling.positive("rope_theta", c.positive("rope_theta", 10000)), turning, positions)
	switch kind := scaling.rotaryType(); kind {
	case "default":
	case "longrope", "su", "yarn":
		r.scaleAsLongRoPE(scaling, c.size("original_max_position_embeddings", 4096))
	default:
		scaling.refuse("rope_type", "%q is not default or longrope", kind)
	}
	scaling.checkRotary(rotaryKeys.With(keys.Table{Applied: []string{"partial_rotary_factor", "long_factor", "short_factor"}}))
	r.headSize = headSize
	return r
}

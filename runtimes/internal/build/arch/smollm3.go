package arch

import "github.com/ortserve/ortserve/runtimes/internal/keys"

var smolLM3Keys = llamaKeys.With(keys.Table{
	Applied:  []string{"no_rope_layers", "no_rope_layer_interval", "use_sliding_window"},
	Harmless: []string{"max_window_layers"},
})

// newSmolLM3 is Llama with no RoPE in every fourth layer.
func newSmolLM3(c *config) *Model {
	m := readLlama(c, llamaDefaults{
		width: 2048, inner: 11008, layers: 36, heads: 16, kvHeads: 4, vocabulary: 128256, context: 32768, theta: 2e6, tied: true,
	})
	m.readBiases(c)
	// Despite its name, it marks the layers that have RoPE.
	rotates, interval := c.numbers("no_rope_layers"), c.layers("no_rope_layer_interval", 4)
	if rotates != nil && len(rotates) < m.Layers {
		c.refuse("no_rope_layers", "has %d entries for %d layers", len(rotates), m.Layers)
		rotates = nil
	}
	for i := range m.Layers {
		m.unrotated[i] = rotates == nil && (i+1)%interval == 0 || rotates != nil && rotates[i] == 0
	}
	if c.has("sliding_window") {
		windowed := c.flag("use_sliding_window", false)
		m.windows = readWindows(c, m.Layers, readWindow(c), func(layer int) bool { return windowed && m.unrotated[layer] })
	}
	return m.model("SmolLM3ForCausalLM")
}

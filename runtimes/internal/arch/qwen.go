package arch

// newQwen2 is Llama with biased queries, keys and values.
func newQwen2(c *config) *Model {
	m := readLlama(c, llamaDefaults{kvHeads: 32, context: 32768})
	m.qkvBias = true
	m.windows = readQwenWindows(c, m.Layers)
	return m.model("Qwen2ForCausalLM")
}

// newQwen3 is Llama with each query and key head normalized.
func newQwen3(c *config) *Model {
	m := readLlama(c, llamaDefaults{kvHeads: 32, headSize: 128, context: 32768})
	m.qkNorm = true
	m.qkvBias = c.flag("attention_bias", false)
	m.outputBias = m.qkvBias
	m.windows = readQwenWindows(c, m.Layers)
	return m.model("Qwen3ForCausalLM")
}

// readQwenWindows gives a window to the layers that layer_types marks, or else
// to those from max_window_layers on.
func readQwenWindows(c *config, layers int) []int {
	windows := make([]int, layers)
	window := 0
	if c.flag("use_sliding_window", false) {
		window = readWindow(c)
	}
	types := c.texts("layer_types")
	if types != nil && len(types) != layers {
		c.refuse("layer_types", "has %d entries for %d layers", len(types), layers)
		return windows
	}
	for i := range windows {
		switch {
		case types == nil && float64(i) < c.number("max_window_layers", 28):
		case types == nil || types[i] == "sliding_attention":
			windows[i] = window
		case types[i] != "full_attention":
			c.refuse("layer_types", "%q is not full_attention or sliding_attention", types[i])
		}
	}
	return windows
}

package arch

import "slices"

// newMistral is Llama with a sliding window in every layer.
func newMistral(c *config) *Model {
	m := readLlama(c, llamaDefaults{kvHeads: 8, context: 131072})
	m.windows = slices.Repeat([]int{readWindow(c)}, m.Layers)
	return m.model("MistralForCausalLM")
}

// readWindow tells null, which is no window, from an absent option.
func readWindow(c *config) int {
	if value, present := c.values["sliding_window"]; present && value == nil {
		return 0
	}
	return c.size("sliding_window", 4096)
}

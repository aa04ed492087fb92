package arch

// newMistral is Llama with a sliding window. transformers calls it Ministral
// when layer_types says which layers have the window.
func newMistral(c *config) *Model {
	m := readLlama(c, llamaDefaults{inner: 14336, vocabulary: 32000, kvHeads: 8, context: 131072})
	m.windows = readWindows(c, m.Layers, readWindow(c), everyLayer)
	return m.model("MistralForCausalLM", "MinistralForCausalLM")
}

package arch

import "github.com/ortserve/ortserve/runtimes/internal/keys"

var (
	qwen2Keys = llamaFamilyKeys.With(keys.Table{Applied: []string{"use_sliding_window", "max_window_layers"}})
	qwen3Keys = qwen2Keys.With(keys.Table{Applied: []string{"attention_bias"}})
)

// newQwen2 is Llama with biased queries, keys and values.
func newQwen2(c *config) *Model {
	m := readLlama(c, llamaDefaults{inner: 22016, vocabulary: 151936, kvHeads: 32, context: 32768})
	m.qkvBias = true
	m.windows = readQwenWindows(c, m.Layers)
	return m.model("Qwen2ForCausalLM")
}

// newQwen3 is Llama with each query and key head normalized.
func newQwen3(c *config) *Model {
	m := readLlama(c, llamaDefaults{inner: 22016, vocabulary: 151936, kvHeads: 32, headSize: 128, context: 32768})
	m.qkNorm = true
	m.qkvBias = c.flag("attention_bias", false)
	m.outputBias = m.qkvBias
	m.windows = readQwenWindows(c, m.Layers)
	return m.model("Qwen3ForCausalLM")
}

func readQwenWindows(c *config, layers int) []int {
	window := 0
	if c.flag("use_sliding_window", false) {
		window = readWindow(c)
	}
	first := c.number("max_window_layers", 28)
	return readWindows(c, layers, window, func(layer int) bool { return float64(layer) >= first })
}

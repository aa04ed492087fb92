package arch

// readWindow is 0 for null, which is no window.
func readWindow(c *config) int {
	if c.isNull("sliding_window") {
		return 0
	}
	return c.size("sliding_window", 4096)
}

func everyLayer(int) bool { return true }

// readWindows gives the window to the layers that layer_types marks, or else to
// those that slide by default.
func readWindows(c *config, layers, window int, slides func(layer int) bool) []int {
	windows := make([]int, layers)
	types := c.texts("layer_types")
	if types != nil && len(types) != layers {
		c.refuse("layer_types", "has %d entries for %d layers", len(types), layers)
		return windows
	}
	for i := range windows {
		switch {
		case types == nil && !slides(i):
		case types == nil || types[i] == "sliding_attention":
			windows[i] = window
		case types[i] != "full_attention" && types[i] != "attention":
			c.refuse("layer_types", "%q is not full_attention or sliding_attention", types[i])
		}
	}
	return windows
}

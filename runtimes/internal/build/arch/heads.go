package arch

import "fmt"

// headSize is that of a model with RoPE.
func (c *config) headSize(fallback int) int {
	size := c.size("head_dim", fallback)
	if size%2 != 0 {
		c.refuse("head_dim", "RoPE needs an even size, not %d", size)
	}
	return size
}

// turning is how many of a head's dimensions RoPE turns, for a partial_rotary_factor.
func (c *config) turning(headSize int, share float64) int {
	turning := int(float64(headSize) * share)
	if turning%2 != 0 || turning <= 0 || turning > headSize {
		c.refuse("partial_rotary_factor", "%v of a head of %d is not an even part of it", share, headSize)
		return headSize
	}
	return turning
}

// cachedHead pads a head as the attention kernel needs with RoPE.
func cachedHead(size int) int { return (size + 15) / 16 * 16 }

func (c *config) kvHeads(heads, fallback int) int {
	if c.isNull("num_key_value_heads") {
		fallback = heads
	}
	count := c.size("num_key_value_heads", fallback)
	if heads%count != 0 {
		c.refuse("num_key_value_heads", "%d does not divide the %d attention heads", count, heads)
	}
	return count
}

// normAfter names the norm that follows a layer, with which its last residual add is fused.
func normAfter(layer, layers int) string {
	if layer+1 == layers {
		return "norm"
	}
	return fmt.Sprintf("layers.%d.input_layernorm", layer+1)
}

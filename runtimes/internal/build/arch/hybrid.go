package arch

import "github.com/ortserve/ortserve/runtimes/internal/build/graph"

// readHybridLayers says which layers attend, where the others are recurrent, and counts both kinds in
// the shape. recurrent is their name in layer_types, without which attendsByDefault decides.
func readHybridLayers(c *config, shape *graph.DecoderShape, layers int, recurrent string, attendsByDefault func(layer int) bool) []bool {
	attends, types := make([]bool, layers), c.texts("layer_types")
	if c.has("layer_types") && len(types) != layers {
		c.refuse("layer_types", "has %d entries for %d layers", len(types), layers)
		types = nil
	}
	for i := range attends {
		switch {
		case types == nil:
			attends[i] = attendsByDefault(i)
		case types[i] == "full_attention" || types[i] == "attention":
			attends[i] = true
		case types[i] != recurrent:
			c.refuse("layer_types", "%.60q is not full_attention or %s", types[i], recurrent)
		}
		if attends[i] {
			shape.Layers++
		} else {
			shape.State.Layers++
		}
	}
	if shape.Layers == 0 {
		c.refuse("layer_types", "a model with no layer of full_attention is not supported")
	}
	return attends
}

// taps is the length of a convolution's kernel.
func (c *config) taps(key string, fallback int) int {
	taps := c.bounded(key, fallback, graph.MostTaps)
	if taps < 2 {
		c.refuse(key, "a convolution of one token is not supported")
	}
	return taps
}

func (c *checkpoint) convolution(name string, shape graph.StateShape, hasBias bool) graph.Convolution {
	convolution := graph.Convolution{Weight: c.tensor(name+".weight", shape.Channels, 1, shape.Taps)}
	if hasBias {
		convolution.Bias = c.tensor(name+".bias", shape.Channels)
	}
	return convolution
}

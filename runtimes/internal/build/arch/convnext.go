package arch

import (
	"fmt"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

var convNeXtKeys = visionKeys.With(keys.Table{
	Applied:  []string{"patch_size", "num_stages", "num_hidden_layers", "hidden_sizes", "depths", "hidden_act", "layer_norm_eps", "layer_scale_init_value"},
	Harmless: []string{"image_size"},
})

func readConvNeXt(c *config, v *Vision) {
	// Only the last norm follows layer_norm_eps.
	const innerEpsilon = 1e-6
	images, patch, activation := v.wholeImages(c), c.bounded("patch_size", 4, 4), c.activation("hidden_act", "gelu")
	widths, depths := stages(c, []int{96, 192, 384, 768}, []int{3, 3, 9, 3})
	if c.size("num_hidden_layers", c.size("num_stages", 4)) != len(depths) {
		c.refuse("num_stages", "it must be the length of depths, which is %d, under this name or as num_hidden_layers", len(depths))
	}
	epsilon, scales := c.positive("layer_norm_eps", 1e-12), c.number("layer_scale_init_value", 1e-6) > 0
	v.forward = func(g *graph.Encoder, w *checkpoint) {
		shrink := func(x graph.Planes, name string, outputs, size int) graph.Planes {
			return g.Convolve(x, graph.Kernel{Weight: w.tensor(name+".weight", outputs, x.Channels, size, size), Bias: w.tensor(name+".bias", outputs), Stride: size})
		}
		normalize := func(x graph.Planes, name string) graph.Planes {
			x.Value = g.Norm(x.Value, w.layerNorm(name, x.Channels, innerEpsilon))
			return x
		}
		x := normalize(shrink(images(g), "embeddings.patch_embeddings", widths[0], patch), "embeddings.layernorm")
		for stage, width := range widths {
			name := fmt.Sprintf("encoder.stages.%d.", stage)
			if stage > 0 {
				x = shrink(normalize(x, name+"downsampling_layer.0"), name+"downsampling_layer.1", width, 2)
			}
			for i := range depths[stage] {
				layer := fmt.Sprintf("%slayers.%d.", name, i)
				down := w.linear(layer+"pwconv2", 4*width, width, true)
				if scales {
					down = w.scaled(down, layer+"layer_scale_parameter")
				}
				branch := g.FilterChannels(x, w.tensor(layer+"dwconv.weight", width, 1, 7, 7), w.tensor(layer+"dwconv.bias", width))
				inner := g.Linear(normalize(branch, layer+"layernorm").Value, w.linear(layer+"pwconv1", width, 4*width, true))
				x.Value = g.LinearOnto(x.Value, activation(g.Builder, inner), down)
			}
		}
		pooled := g.Norm(g.PlaneMeans(x), w.layerNorm("layernorm", x.Channels, epsilon))
		g.Finish(g.Linear(pooled, w.linear("classifier", x.Channels, v.labels, true)))
	}
}

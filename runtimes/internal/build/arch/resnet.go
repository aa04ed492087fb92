package arch

import (
	"fmt"
	"math"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

var resNetKeys = visionKeys.With(keys.Table{
	Applied:  []string{"embedding_size", "hidden_sizes", "depths", "layer_type", "hidden_act", "downsample_in_first_stage", "downsample_in_bottleneck"},
	Harmless: []string{"num_hidden_layers"},
})

func readResNet(c *config, v *Vision) {
	images, stem, activation := v.wholeImages(c), c.size("embedding_size", 64), c.activation("hidden_act", "relu")
	widths, depths := stages(c, []int{256, 512, 1024, 2048}, []int{3, 4, 6, 3})
	kind, halvesFirst, halvesEarly := c.text("layer_type", "bottleneck"), c.flag("downsample_in_first_stage", false), c.flag("downsample_in_bottleneck", false)
	if kind != "basic" && kind != "bottleneck" {
		c.refuse("layer_type", "%q is neither basic nor bottleneck", kind)
	}
	v.forward = func(g *graph.Encoder, w *checkpoint) {
		convolve := func(x graph.Planes, name string, outputs, size, stride int, residual graph.Value, then graph.Activation) graph.Planes {
			kernel := w.normalizedKernel(name, x.Channels, outputs, size, stride)
			kernel.Residual = residual
			if x = g.Convolve(x, kernel); then != nil {
				x.Value = then(g.Builder, x.Value)
			}
			return x
		}
		var none graph.Value
		// Inside a block, transformers has ReLU whatever hidden_act says.
		block := func(x graph.Planes, name string, width, stride int) graph.Planes {
			shortcut := x
			if x.Channels != width || stride > 1 {
				shortcut = convolve(x, name+"shortcut", width, 1, stride, none, nil)
			}
			if kind == "basic" {
				x = convolve(x, name+"layer.0", width, 3, stride, none, graph.ReLU)
				return convolve(x, name+"layer.1", width, 3, 1, shortcut.Value, activation)
			}
			first, second := 1, stride
			if halvesEarly {
				first, second = stride, 1
			}
			x = convolve(x, name+"layer.0", max(width/4, 1), 1, first, none, graph.ReLU)
			x = convolve(x, name+"layer.1", x.Channels, 3, second, none, graph.ReLU)
			return convolve(x, name+"layer.2", width, 1, 1, shortcut.Value, activation)
		}
		x := g.MaxPool(convolve(images(g), "embedder.embedder", stem, 7, 2, none, activation), graph.Window{Size: 3, Stride: 2, Padding: 1})
		for stage, width := range widths {
			for layer := range depths[stage] {
				stride := 1
				if layer == 0 && (stage > 0 || halvesFirst) {
					stride = 2
				}
				x = block(x, fmt.Sprintf("encoder.stages.%d.layers.%d.", stage, layer), width, stride)
			}
		}
		g.Finish(g.Linear(g.PlaneMeans(x), w.linear("classifier.1", x.Channels, v.labels, true)))
	}
}

// normalizedKernel folds a batch norm into the convolution before it.
func (c *checkpoint) normalizedKernel(name string, inputs, outputs, size, stride int) graph.Kernel {
	const epsilon = 1e-5
	c.skip(name + ".normalization.num_batches_tracked")
	read := func(part string) []float32 { return c.values(c.tensor(name+".normalization."+part, outputs)) }
	factors, bias, mean, variance := read("weight"), read("bias"), read("running_mean"), read("running_var")
	for i := 0; i < outputs && !c.failed(); i++ {
		factors[i] /= float32(math.Sqrt(float64(variance[i]) + epsilon))
		bias[i] -= mean[i] * factors[i]
	}
	weight := c.scaledRows(c.tensor(name+".convolution.weight", outputs, inputs, size, size), factors)
	return graph.Kernel{Weight: weight, Bias: weights.Of(bias, outputs), Stride: stride, Padding: size / 2}
}

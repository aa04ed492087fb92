package arch

import (
	"math"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

var dinoKeys = towerKeys.With(keys.Table{Applied: []string{"mlp_ratio", "use_swiglu_ffn"}, Harmless: []string{"layerscale_value", "use_mask_token"}})

// DINOv2 is a ViT whose branches have scales, and whose positions are stretched to any size.
func readDINOv2(c *config, v *Vision) {
	t := tower{width: 768, heads: 12, inner: 1, epsilon: 1e-6, activation: "gelu", names: vitNames, unbiased: !c.flag("qkv_bias", true)}
	t.read(c)
	t.inner = t.width * c.bounded("mlp_ratio", 4, 64)
	t.names.attentionNorm, t.names.feedNorm, t.names.up, t.names.down = "norm1", "norm2", "mlp.fc1", "mlp.fc2"
	t.names.attentionScale, t.names.feedScale = "layer_scale1.lambda1", "layer_scale2.lambda1"
	if c.flag("use_swiglu_ffn", false) {
		unit, _ := graph.GatedUnitNamed("silu")
		t.inner, t.names.down = (t.inner*2/3+7)/8*8, "mlp.weights_out"
		t.feedForward = func(g *graph.Encoder, w *checkpoint, x graph.Value, layer string) graph.Value {
			halves := splitLinear(w.linear(layer+"mlp.weights_in", t.width, 2*t.inner, true), 2)
			return unit(g.Builder, x, halves[0], halves[1])
		}
	}
	rows, columns := v.cutIntoPatches(c, 14, 1, true)
	stored := c.size("image_size", 224) / v.Patch
	if stored == 0 {
		c.refuse("image_size", "it is smaller than patch_size")
	}
	v.Shape.Width, v.spare = t.width, []string{"embeddings.mask_token"}
	v.forward = func(g *graph.Encoder, w *checkpoint) {
		table := w.values(w.tensor("embeddings.position_embeddings", 1, 1+stored*stored, t.width))
		positions := weights.Computed(func(i int) float32 {
			token, feature := i/t.width-1, i%t.width
			if token < 0 {
				return table[feature]
			}
			return bicubic(token/columns, rows, stored, func(y int) float32 {
				return bicubic(token%columns, columns, stored, func(x int) float32 { return table[(1+y*stored+x)*t.width+feature] })
			})
		}, v.Shape.Context, t.width)
		h := v.embedPatches(g, w, "embeddings.patch_embeddings.projection", true, w.tensor("embeddings.cls_token", 1, 1, t.width), positions)
		g.Finish(t.run(g, w, h, "layernorm", true))
	}
}

// bicubic is one of count values that PyTorch interpolates from a line of so many stored ones.
func bicubic(index, count, stored int, at func(int) float32) (sum float32) {
	const a = -0.75
	centre := (float64(index)+0.5)*float64(stored)/float64(count) - 0.5
	for tap := range 4 {
		source := int(math.Floor(centre)) - 1 + tap
		d := math.Abs(centre - float64(source))
		weight := ((a*d-5*a)*d+8*a)*d - 4*a
		if d <= 1 {
			weight = ((a+2)*d-(a+3))*d*d + 1
		}
		sum += float32(weight) * at(min(max(source, 0), stored-1))
	}
	return sum
}

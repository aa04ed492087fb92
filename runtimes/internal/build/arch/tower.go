package arch

import (
	"fmt"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

var towerKeys = visionKeys.With(keys.Table{Applied: []string{
	"hidden_size", "num_attention_heads", "num_hidden_layers", "intermediate_size", "hidden_act", "layer_norm_eps", "image_size", "patch_size", "qkv_bias", "head_dim",
}})

// tower is the stack of pre-norm layers that ViT, DINOv2, CLIP and SigLIP share.
type tower struct {
	width, heads, layers, inner int
	epsilon                     float64
	activation                  string
	activate                    graph.Activation
	unbiased, causal            bool
	names                       towerNames
	// feedForward, unless nil, replaces the plain one up to its last layer.
	feedForward func(g *graph.Encoder, w *checkpoint, x graph.Value, layer string) graph.Value
}

// towerNames follow a layer's. A tower may have no scales.
type towerNames struct {
	layer, query, key, value, attentionOut, attentionNorm string
	up, down, feedNorm, attentionScale, feedScale         string
}

// read replaces the tower's defaults with what config.json has.
func (t *tower) read(c *config) {
	t.width, t.heads, t.layers = c.size("hidden_size", t.width), c.size("num_attention_heads", t.heads), c.layers("num_hidden_layers", 12)
	t.inner, t.epsilon = c.size("intermediate_size", t.inner), c.positive("layer_norm_eps", t.epsilon)
	t.activate = c.activation("hidden_act", t.activation)
	if t.width%t.heads != 0 {
		c.refuse("num_attention_heads", "%d does not divide hidden_size, which is %d", t.heads, t.width)
	} else if size := t.width / t.heads; c.size("head_dim", size) != size {
		c.refuse("head_dim", "only hidden_size over num_attention_heads is supported, which is %d", size)
	}
}

// run gives the states after the named norm. If it narrows, they are only the wanted tokens'.
func (t *tower) run(g *graph.Encoder, w *checkpoint, h graph.Value, lastNorm string, narrows bool) graph.Value {
	n := t.names
	norm := func(name string) graph.Norm { return w.layerNorm(name, t.width, t.epsilon) }
	output := func(layer, name string, inputs int, scale string) graph.Linear {
		linear := w.linear(layer+name, inputs, t.width, true)
		if scale == "" {
			return linear
		}
		return w.scaled(linear, layer+scale)
	}
	x := g.Norm(h, norm(fmt.Sprintf(n.layer, 0)+n.attentionNorm))
	for i := range t.layers {
		layer, nextNorm := fmt.Sprintf(n.layer, i), fmt.Sprintf(n.layer, i+1)+n.attentionNorm
		projection := func(name string) graph.Linear { return w.linear(layer+name, t.width, t.width, !t.unbiased) }
		qkv := g.Project(x, projection(n.query), projection(n.key), projection(n.value))
		x = g.Attend(graph.SequenceAttention{Query: qkv[0], Key: qkv[1], Value: qkv[2], Heads: t.heads, Width: t.width, Causal: t.causal})
		if i == t.layers-1 {
			if nextNorm = lastNorm; narrows {
				h, x = g.Narrow(h), g.Narrow(x)
			}
		}
		h, x = g.AddNorm(h, g.Linear(x, output(layer, n.attentionOut, t.width, n.attentionScale)), norm(layer+n.feedNorm))
		if t.feedForward != nil {
			x = t.feedForward(g, w, x, layer)
		} else {
			x = t.activate(g.Builder, g.Linear(x, w.linear(layer+n.up, t.width, t.inner, true)))
		}
		h, x = g.AddNorm(h, g.Linear(x, output(layer, n.down, t.inner, n.feedScale)), norm(nextNorm))
	}
	return x
}

package arch

import (
	"math"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

var (
	clipKeys = visionKeys.With(keys.Table{
		Applied:  []string{"text_config", "vision_config", "text_config_dict", "vision_config_dict", "projection_dim"},
		Harmless: []string{"logit_scale_init_value"},
	})
	clipTowerKeys = towerKeys.With(keys.Table{
		Applied:  []string{"max_position_embeddings", "projection_size"},
		Harmless: []string{"projection_dim"},
		Refused:  map[string][]string{"vision_use_head": {"true"}},
	})
)

// readTower takes "text" or "vision". An older file's second object replaces the first.
func readTower(c *config, kind string, t tower) (*tower, *config) {
	own := c.object(kind + "_config")
	if c.has(kind + "_config_dict") {
		own = c.object(kind + "_config_dict")
	}
	t.names = towerNames{
		layer: kind + "_model.encoder.layers.%d.", attentionNorm: "layer_norm1", feedNorm: "layer_norm2", up: "mlp.fc1", down: "mlp.fc2",
		query: "self_attn.q_proj", key: "self_attn.k_proj", value: "self_attn.v_proj", attentionOut: "self_attn.out_proj",
	}
	t.read(own)
	own.fail(own.check(clipTowerKeys))
	return &t, own
}

// newTextTower has project give the last layer, and the weights of the logits' scale and offset.
func newTextTower(t *tower, c *config, vocabulary, context, width int, project func(*checkpoint) (last graph.Linear, offset weights.Tensor, scale weights.Tensor)) *TextTower {
	shape := graph.EncoderShape{Vocabulary: c.size("vocab_size", vocabulary), Context: c.size("max_position_embeddings", context), Width: width + 2}
	return &TextTower{Shape: shape, forward: func(g *graph.Encoder, w *checkpoint) {
		w.skip("text_model.embeddings.position_ids")
		words := g.Table(w.tensor("text_model.embeddings.token_embedding.weight", shape.Vocabulary, t.width))
		positions := g.Table(w.tensor("text_model.embeddings.position_embedding.weight", shape.Context, t.width))
		x := t.run(g, w, g.Add(g.Rows(words, g.Tokens), g.Rows(positions, g.Positions)), "text_model.final_layer_norm", true)
		last, offset, scale := project(w)
		factor := weights.Mapped(weights.Reshaped(scale, 1), func(v float32) float32 { return float32(math.Exp(float64(v))) })
		constants := graph.Linear{Weight: weights.Filled(0, 2, t.width), Bias: weights.Stack(factor, offset)}
		g.FinishInFloat32(x, func(x graph.Value) graph.Value { return g.Linear(x, graph.Fuse(last, constants)) })
	}}
}

func readCLIP(c *config, v *Vision) {
	sight, sightConfig := readTower(c, "vision", tower{width: 768, heads: 12, inner: 3072, epsilon: 1e-5, activation: "quick_gelu"})
	text, textConfig := readTower(c, "text", tower{width: 512, heads: 8, inner: 2048, epsilon: 1e-5, activation: "quick_gelu", causal: true})
	v.cutIntoPatches(sightConfig, 32, 1, false)
	v.Shape.Width = c.size("projection_dim", 512)
	v.forward = func(g *graph.Encoder, w *checkpoint) {
		const name = "vision_model.embeddings."
		w.skip(name + "position_ids")
		class, positions := w.tensor(name+"class_embedding", sight.width), w.tensor(name+"position_embedding.weight", v.Shape.Context, sight.width)
		h := g.Norm(v.embedPatches(g, w, name+"patch_embedding", false, class, positions), w.layerNorm("vision_model.pre_layrnorm", sight.width, sight.epsilon))
		g.Finish(g.Linear(sight.run(g, w, h, "vision_model.post_layernorm", true), w.linear("visual_projection", sight.width, v.Shape.Width, false)))
	}
	v.Text = newTextTower(text, textConfig, 49408, 77, v.Shape.Width, func(w *checkpoint) (graph.Linear, weights.Tensor, weights.Tensor) {
		return w.linear("text_projection", text.width, v.Shape.Width, false), weights.Filled(0, 1), w.tensor("logit_scale")
	})
	end := int32(textConfig.number("eos_token_id", 49407))
	v.Text.Reads = func(ids []int32) int {
		// The first checkpoints say 2, and their real end token is the vocabulary's last.
		if end == 2 {
			return slices.Index(ids, slices.Max(ids))
		}
		return max(slices.Index(ids, end), 0)
	}
}

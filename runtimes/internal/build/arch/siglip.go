package arch

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// SigLIP is CLIP with no class token: a learnt query attends to the patches.
func readSigLIP(c *config, v *Vision) {
	defaults := tower{width: 768, heads: 12, inner: 3072, epsilon: 1e-6, activation: "gelu_pytorch_tanh"}
	sight, sightConfig := readTower(c, "vision", defaults)
	text, textConfig := readTower(c, "text", defaults)
	v.cutIntoPatches(sightConfig, 16, 0, false)
	width := sight.width
	if v.Shape.Width = width; textConfig.size("projection_size", text.width) != width {
		textConfig.refuse("projection_size", "it must be the hidden_size of vision_config, which is %d", width)
	}
	v.forward = func(g *graph.Encoder, w *checkpoint) {
		const embeddings, head = "vision_model.embeddings.", "vision_model.head."
		w.skip(embeddings + "position_ids")
		h := v.embedPatches(g, w, embeddings+"patch_embedding", true, nil, w.tensor(embeddings+"position_embedding.weight", v.Shape.Context, width))
		x := sight.run(g, w, h, "vision_model.post_layernorm", false)

		qkv := splitLinear(graph.Linear{Weight: w.tensor(head+"attention.in_proj_weight", 3*width, width), Bias: w.tensor(head+"attention.in_proj_bias", 3*width)}, 3)
		probe := w.tensor(head+"probe", 1, 1, width)
		query := w.project(w.values(weights.Stack(probe, probe)), qkv[0])
		// Every token asks the same, and the first one's answer is kept.
		kv, queries := g.Project(x, qkv[1], qkv[2]), g.Rows(g.Table(weights.Of(query, 1, width)), g.Types)
		h = g.Narrow(g.Attend(graph.SequenceAttention{Query: queries, Key: kv[0], Value: kv[1], Heads: sight.heads, Width: width}))
		h = g.Linear(h, w.linear(head+"attention.out_proj", width, width, true))
		x = g.Linear(g.Norm(h, w.layerNorm(head+"layernorm", width, sight.epsilon)), w.linear(head+"mlp.fc1", width, sight.inner, true))
		g.Finish(g.Add(h, g.Linear(sight.activate(g.Builder, x), w.linear(head+"mlp.fc2", sight.inner, width, true))))
	}
	v.Text = newTextTower(text, textConfig, 32000, 64, width, func(w *checkpoint) (graph.Linear, weights.Tensor, weights.Tensor) {
		return w.linear("text_model.head", text.width, width, true), w.tensor("logit_bias", 1), w.tensor("logit_scale", 1)
	})
	v.Text.IsPadded, v.Text.Reads = true, func(ids []int32) int { return len(ids) - 1 }
}

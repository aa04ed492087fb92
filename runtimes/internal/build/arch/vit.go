package arch

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

var vitKeys = towerKeys.With(keys.Table{Harmless: []string{"encoder_stride", "pooler_act", "pooler_output_size"}})

var vitNames = towerNames{
	layer: "encoder.layer.%d.", attentionNorm: "layernorm_before", feedNorm: "layernorm_after", up: "intermediate.dense", down: "output.dense",
	query: "attention.attention.query", key: "attention.attention.key", value: "attention.attention.value", attentionOut: "attention.output.dense",
}

func readViT(c *config, v *Vision) {
	t := tower{width: 768, heads: 12, inner: 3072, epsilon: 1e-12, activation: "gelu", names: vitNames, unbiased: !c.flag("qkv_bias", true)}
	t.read(c)
	v.cutIntoPatches(c, 16, 1, false)
	v.spare = []string{"pooler."}
	v.forward = func(g *graph.Encoder, w *checkpoint) {
		class, positions := w.tensor("embeddings.cls_token", 1, 1, t.width), w.tensor("embeddings.position_embeddings", 1, v.Shape.Context, t.width)
		h := v.embedPatches(g, w, "embeddings.patch_embeddings.projection", true, class, positions)
		g.Finish(g.Linear(t.run(g, w, h, "layernorm", true), w.linear("classifier", t.width, v.labels, true)))
	}
}

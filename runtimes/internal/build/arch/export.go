package arch

import (
	"fmt"
	"slices"
	"strings"
)

// CheckExport refuses the config.json of an ONNX export that transformers 4 made
// of a model saved by transformers 5, if the one misread what the other wrote.
// The exporter writes back both the keys that it went by and those that it did not know.
func CheckExport(values map[string]any) error {
	c := &config{values: values}
	version := c.text("transformers_version", "")
	if !strings.HasPrefix(version, "4.") {
		return nil
	}
	key, fix := misreadKey(c)
	if key == "" {
		return nil
	}
	return fmt.Errorf("%s: the export was made with transformers %.20s, which passed over this, so its answers are not the model's; "+
		"serve the checkpoint itself, or %s and export it again", key, version, fix)
}

func misreadKey(c *config) (key, fix string) {
	const untie = "set tie_word_embeddings to false in its config.json"
	// transformers 4 scales a T5's output, and drops its head, unless this is false.
	tied := c.flag("tie_word_embeddings", true)
	switch modelType := c.text("model_type", ""); {
	case tied && !c.flag("scale_decoder_outputs", true):
		return "scale_decoder_outputs", untie
	case modelType == "mt5" && c.flag("tie_word_embeddings", false):
		return "the model's own lm_head", untie
	case modelType == "mistral" && c.has("sliding_window") && slices.Contains(c.texts("layer_types"), "full_attention"):
		return "layer_types", "upgrade the exporter"
	case len(c.object("per_layer_config").values) > 0:
		return "per_layer_config", "upgrade the exporter"
	}
	if isRotaryMisread(c) {
		return c.rotaryObject().path, "copy these values to rope_theta and rope_scaling in its config.json"
	}
	return "", ""
}

func isRotaryMisread(c *config) bool {
	meant, used := c.rotaryObject(), c.object("rope_scaling")
	// differs takes the names under which transformers 4's families keep theta.
	differs := func(meant *config, thetaKeys ...string) bool {
		theta := c.firstNumber(10000, append(thetaKeys, "rotary_emb_base", "rope_theta")...)
		share := c.firstNumber(1, "rotary_pct", "partial_rotary_factor")
		return meant.number("rope_theta", theta) != theta || meant.number("partial_rotary_factor", share) != share ||
			meant.rotaryType() != "default" && len(used.values) == 0
	}
	// Some families have an object for each type of layer.
	return differs(meant) ||
		differs(meant.object("full_attention"), "global_rope_theta") ||
		differs(meant.object("sliding_attention"), "rope_local_base_freq", "local_rope_theta")
}

func (c *config) firstNumber(fallback float64, keys ...string) float64 {
	if i := slices.IndexFunc(keys, c.has); i >= 0 {
		return c.number(keys[i], fallback)
	}
	return fallback
}

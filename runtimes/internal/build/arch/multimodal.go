package arch

import (
	"maps"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// multimodal is a model_type that wraps a family of decoders. Text alone never reaches its other towers.
type multimodal struct {
	textType, class string
	// towers start the names of the weights that text does not need.
	towers []string
	keys   keys.Table
}

var multimodals = map[string]multimodal{
	"qwen3_5":     {"qwen3_5_text", "Qwen3_5ForConditionalGeneration", []string{"visual."}, qwen35WrapperKeys},
	"qwen3_5_moe": {"qwen3_5_moe_text", "Qwen3_5MoeForConditionalGeneration", []string{"visual."}, qwen35WrapperKeys},
	"gemma3": {"gemma3_text", "Gemma3ForConditionalGeneration", []string{"vision_tower.", "multi_modal_projector."}, multimodalKeys.With(keys.Table{
		Harmless: []string{"mm_tokens_per_image", "boi_token_index", "eoi_token_index", "image_token_index"},
	})},
	"gemma4": {"gemma4_text", "Gemma4ForConditionalGeneration", []string{"vision_tower.", "embed_vision.", "audio_tower.", "embed_audio."}, multimodalKeys.With(keys.Table{
		Applied:  slices.Sorted(maps.Keys(gemma4Placeholders)),
		Harmless: []string{"audio_config", "vision_soft_tokens_per_image", "boa_token_id", "eoa_token_id", "eoa_token_index"},
	})},
}

var multimodalKeys = decoderKeys.With(keys.Table{Applied: []string{"text_config"}, Harmless: []string{"vision_config", "image_token_id"}})

func (m multimodal) family() family { return family{m.read, m.keys} }

func (m multimodal) read(c *config) *Model {
	text := c.object("text_config")
	if modelType := text.text("model_type", m.textType); modelType != m.textType {
		text.refuse("model_type", "%q is not %s", modelType, m.textType)
	}
	// The wrapper has the head, and so says whether it is tied.
	text.values = maps.Collect(maps.All(text.values))
	text.values["tie_word_embeddings"], text.values["transformers_version"] = c.values["tie_word_embeddings"], c.values["transformers_version"]
	family := families[m.textType]
	model := family.read(text)
	text.fail(text.check(family.keys))
	model.classes, model.prefixes = []string{m.class}, []string{"model.language_model.", "language_model.model.", "language_model."}
	for _, tower := range m.towers {
		model.spare = append(model.spare, tower, "model."+tower)
	}
	return model
}

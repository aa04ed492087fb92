package arch

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// transformers keeps the keys that it does not read, so a published model that
// its next release saves again still has these.
func TestLeftoverKeysLoadWhoeverSavedThem(t *testing.T) {
	for modelType, leftovers := range map[string][]string{
		"gpt2":       {"n_ctx", "_num_labels", "tokenizer_class"},
		"t5":         {"n_positions", "output_past"},
		"bart":       {"add_final_layer_norm", "classif_dropout", "force_bos_token_to_be_generated", "normalize_before"},
		"llama":      {"is_llama_config", "transformers.js_config", "unsloth_version", "eot_token_id", "top_h"},
		"bert":       {"directionality", "pooler_fc_size", "pooler_type"},
		"distilbert": {"finetuning_task", "tie_weights_"},
	} {
		values := map[string]any{"model_type": modelType, "transformers_version": "99.0.0"}
		for _, key := range leftovers {
			values[key] = true
		}
		_, err := Read(values)
		if _, generates := families[modelType]; !generates {
			_, err = ReadEncoder(values, HeadStates, 0)
		}
		assert.NoError(t, err, modelType)
	}
}

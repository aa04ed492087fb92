package arch

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

func TestAnExportIsRefusedOnlyIfItsExporterMisreadTheModel(t *testing.T) {
	const yarn = `{"rope_type": "yarn", "factor": 4.0}`
	const byLayer = `"rope_parameters": {"full_attention": {"rope_theta": 1e6}, "sliding_attention": {"rope_theta": 1e4}}`
	for members, misread := range map[string]string{
		`"rope_theta": 10000.0, "rope_parameters": {"rope_theta": 1000000}`:                  "rope_parameters",
		`"rope_theta": 10000.0, "rope_parameters": {"rope_theta": 10000}`:                    "",
		`"rope_theta": 10000.0, "rope_scaling": null, "rope_parameters": ` + yarn:            "rope_parameters",
		`"rope_theta": 1e6, "rope_scaling": ` + yarn + `, "rope_parameters": ` + yarn:        "",
		`"rope_theta": 1e4, "rope_scaling": {"rope_type": "linear", "rope_theta": 1e6}`:      "rope_scaling",
		`"rotary_pct": 0.25, "rope_parameters": {"partial_rotary_factor": 0.5}`:              "rope_parameters",
		`"rotary_emb_base": 500, "rope_parameters": {"rope_theta": 500}`:                     "",
		`"rope_theta": 1e6, "rope_local_base_freq": 1e4, ` + byLayer:                         "",
		`"global_rope_theta": 160000, "local_rope_theta": 1e4, ` + byLayer:                   "rope_parameters",
		`"model_type": "t5", "scale_decoder_outputs": false`:                                 "scale_decoder_outputs",
		`"model_type": "t5", "scale_decoder_outputs": false, "tie_word_embeddings": false`:   "",
		`"model_type": "t5", "scale_decoder_outputs": true`:                                  "",
		`"model_type": "mt5", "tie_word_embeddings": true`:                                   "lm_head",
		`"model_type": "mt5", "tie_word_embeddings": false`:                                  "",
		`"model_type": "mistral", "sliding_window": 8, "layer_types": ["full_attention"]`:    "layer_types",
		`"model_type": "mistral", "sliding_window": 8, "layer_types": ["sliding_attention"]`: "",
		`"per_layer_config": {"1": {"rms_norm_eps": 1}}`:                                     "per_layer_config",
	} {
		check := func(version string) error {
			values, err := v2.ParseJSON([]byte(`{"transformers_version": "` + version + `", ` + members + `}`))
			require.NoError(t, err)
			return CheckExport(values.(map[string]any))
		}
		assert.NoError(t, check("5.27.1"), members)
		if misread == "" {
			assert.NoError(t, check("4.57.6"), members)
		} else {
			assert.ErrorContains(t, check("4.57.6"), misread+": the export was made with transformers 4.57.6", members)
		}
	}
}

package huggingface

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/convert"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// editedText changes a multimodal folder's text_config. A nil value removes its key.
func (f folder) editedText(t *testing.T, changes map[string]any) folder {
	var config struct {
		Text map[string]any `json:"text_config"`
	}
	f.readJSON(t, source.ConfigFile, &config)
	maps.Copy(config.Text, changes)
	maps.DeleteFunc(config.Text, func(_ string, value any) bool { return value == nil })
	return f.edited(t, map[string]any{"text_config": config.Text})
}

func TestGemma4IsReadInTheFormThatGooglePublished(t *testing.T) {
	files := tiny("gemma4").editedText(t, map[string]any{
		"per_layer_config": nil, "global_head_dim": 32, "num_global_key_value_heads": 1, "use_bidirectional_attention": "vision",
	}).edited(t, map[string]any{"eoa_token_id": 258883, "vision_soft_tokens_per_image": 280})
	assert.Less(t, worstError(t, files, "fp32"), float32(tolerance))
}

func TestYaRNIsAlwaysTruncatedForATypeOfLayer(t *testing.T) {
	type object = map[string]any
	logits := func(truncate bool) [][]float32 {
		yarn := object{"rope_type": "yarn", "rope_theta": 100, "factor": 4, "original_max_position_embeddings": 256, "truncate": truncate}
		return firstLogits(t, tiny("gemma4").editedText(t, object{"rope_parameters": object{"sliding_attention": yarn, "full_attention": yarn}}), cpuFP32)
	}
	assert.Equal(t, logits(true), logits(false))
}

func TestGemma4sReferenceDependsOnEachFeature(t *testing.T) {
	type object = map[string]any
	files := tiny("gemma4")
	for name, without := range map[string]folder{
		"the soft cap": files.editedText(t, object{"final_logit_softcapping": nil}),
		"the window":   files.editedText(t, object{"sliding_window": 9}),
		"partial RoPE": files.editedText(t, object{"rope_parameters": object{
			"sliding_attention": object{"rope_theta": 1e4}, "full_attention": object{"rope_theta": 1e6},
		}}),
		"the token for audio":    files.edited(t, object{"audio_token_id": nil}),
		"the layers' scalars":    files.scaled(t, ".layer_scalar", 2),
		"the layers' tables":     files.scaled(t, "embed_tokens_per_layer.weight", 0),
		"the layers' projection": files.scaled(t, "per_layer_model_projection.weight", 0),
	} {
		assert.Greater(t, worstError(t, without, "fp32"), float32(100*tolerance), name)
	}
}

func TestAGemma4ThatWeCannotHonourFailsByName(t *testing.T) {
	type object = map[string]any
	for want, changes := range map[string]object{
		`use_bidirectional_attention: "all"`:           {"use_bidirectional_attention": "all"},
		"num_kv_shared_layers: one of the last 3":      {"num_kv_shared_layers": 3},
		"num_kv_shared_layers: one of the last 4":      {"num_kv_shared_layers": 9},
		"vocab_size_per_layer_input: 100 leaves out":   {"vocab_size_per_layer_input": 100},
		"per_layer_config.1.intermediate_size":         {"per_layer_config": object{"1": object{"intermediate_size": 8}}},
		"per_layer_config: layer 3 has other heads":    {"per_layer_config": object{"1": object{"head_dim": 32}}},
		`per_layer_config: "4" is not one of the 4`:    {"per_layer_config": object{"4": object{"head_dim": 32}}},
		"rope_parameters.sliding_attention.rope_theta": {"rope_parameters": object{"full_attention": object{"rope_theta": 5}}},
		"pad_token_id: 320":                            {"pad_token_id": 320},
	} {
		t.Run(want, func(t *testing.T) { requireRefusal(t, tiny("gemma4").editedText(t, changes), want) })
	}
}

func TestGemma4sTablesAreNotCountedAsIntegers(t *testing.T) {
	const tableBytes = 320 * 4 * 8 * 2
	s := newSubject(t, tiny("gemma4"))
	assert.InDelta(t, tableBytes+(s.ShardBytes()-tableBytes)/4, convert.GraphBytes(s.Model, graph.Target{Bits: 4}), 1)
}

func TestGemmaHasNoFP16ActivationsOnCUDA(t *testing.T) {
	for _, name := range []string{"gemma3", "gemma4"} {
		s := newSubject(t, tiny(name).edited(t, map[string]any{"dtype": "float32", "torch_dtype": nil}))
		for _, dtype := range []string{"auto", "int8", "int4"} {
			target, err := s.chooseTarget(dtype, true)
			require.NoError(t, err)
			assert.Equal(t, onnxpb.DataType_BFLOAT16, target.Float, dtype)
		}
		_, err := s.chooseTarget("fp16", true)
		require.ErrorContains(t, err, "fp16 cannot hold this model's activations")
		_, err = s.chooseTarget("fp16", false)
		assert.NoError(t, err, "the CPU rounds only weights")
	}
}

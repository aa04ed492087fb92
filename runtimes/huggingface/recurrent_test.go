package huggingface

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
)

// A reference that came out the same without a part of a recurrent layer would prove nothing.
func TestTheReferencesDependOnEachRecurrentPart(t *testing.T) {
	for name, weights := range map[string][]string{
		"lfm2":    {"conv.conv.weight", "conv.conv.bias", "q_layernorm.weight"},
		"qwen3_5": {"conv1d.weight", "A_log", "dt_bias", "in_proj_a.weight", "in_proj_b.weight", "in_proj_z.weight", "k_norm.weight"},
	} {
		for _, weight := range weights {
			assert.Greater(t, worstError(t, tiny(name).scaled(t, weight, 0), "fp32"), float32(100*tolerance), "%s without %s", name, weight)
		}
	}
}

func TestTheCPUsRotaryTablesHaveOnlyThePairsThatTurn(t *testing.T) {
	bytes := func(positions int) int64 {
		s := newSubject(t, tiny("qwen3_5_text").edited(t, map[string]any{"max_position_embeddings": positions}))
		target, err := s.chooseTarget("fp32", false)
		require.NoError(t, err)
		data, err := os.Stat(filepath.Join(s.build(target), graph.DataFile))
		require.NoError(t, err)
		return data.Size()
	}
	const tables, pairs, floatBytes = 2, 4, 4
	assert.EqualValues(t, 1024*tables*pairs*floatBytes, bytes(2048)-bytes(1024))
}

func TestARecurrentFamilysKeysAreAppliedOrRefused(t *testing.T) {
	for _, c := range []struct {
		modelType, key string
		value          any
		refusal        string
	}{
		{"lfm2", "use_pos_enc", true, ""},
		{"lfm2", "conv_dim_out", 1024.0, ""},
		{"lfm2", "use_pos_enc", false, "use_pos_enc: false is not supported"},
		{"lfm2", "conv_L_cache", 17.0, "conv_L_cache: 17 is not a whole number from 1 to 16"},
		{"lfm2", "full_attn_idxs", []any{}, "no layer of full_attention"},
		{"lfm2", "layer_types", []any{"conv"}, "has 1 entries for 32 layers"},
		{"qwen3_5_text", "attn_output_gate", true, ""},
		{"qwen3_5_text", "mlp_only_layers", []any{}, ""},
		{"qwen3_5_text", "mamba_ssm_dtype", "float32", ""},
		{"qwen3_5_text", "attn_output_gate", false, "attn_output_gate: false is not supported"},
		{"qwen3_5_text", "hidden_act", "gelu", "hidden_act"},
		{"qwen3_5_text", "linear_num_key_heads", 5.0, "5 does not divide the 32 heads"},
		{"qwen3_5_text", "partial_rotary_factor", 2.0, "not an even part"},
	} {
		_, err := arch.Read(map[string]any{"model_type": c.modelType, "transformers_version": "99.0.0", c.key: c.value})
		if c.refusal == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, c.refusal)
		}
	}
}

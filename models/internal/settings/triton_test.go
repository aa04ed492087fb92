package settings

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

func tritonModel(t *testing.T, text string) Model {
	t.Helper()
	config, err := ParseTriton([]byte(text))
	require.NoError(t, err, text)
	return config.Over(Model{})
}

func TestTritonFieldsThatFailTheLoad(t *testing.T) {
	const tensor = `name: "x" data_type: TYPE_FP32 dims: 1 `
	for text, want := range map[string]string{
		"version_polcy { all {} }":                                       "version_polcy: no such setting (did you mean version_policy?)",
		"dynamic_batching { preferred_batchsize: 4 }":                    "did you mean preferred_batch_size?",
		"optimisation {}":                                                "did you mean optimization?",
		"input { " + tensor + "label: 3 }":                               "input[0].label: Triton's model configuration has no such field",
		`parameters { key: "intra_op_threads_count" }`:                   "did you mean intra_op_thread_count?",
		"version_policy { all {} latest {} }":                            "the only one of latest, all and specific",
		"sequence_batching {}":                                           "sequence_batching is not supported",
		`cc_model_filenames { key: "7.5" value: "a" }`:                   "cc_model_filenames is not supported",
		`runtime: "model.py"`:                                            "runtime is not supported",
		`model_repository_agents { agents { name: 1 }}`:                  "model_repository_agents.agents is not supported",
		`model_operations { op_library_filename: "a" }`:                  "model_operations.op_library_filename is not supported",
		"input { " + tensor + "allow_ragged_batch: t }":                  "input[0].allow_ragged_batch is not supported",
		"output { " + tensor + "is_shape_tensor: 1 }":                    "output[0].is_shape_tensor is not supported",
		"max_batch_size: 4 dynamic_batching { preferred_batch_size: 8 }": "preferred_batch_size is 8, but must be at most max_batch_size, 4",
	} {
		_, err := ParseTriton([]byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestTritonFieldsAtTheirDefaultsAreQuiet(t *testing.T) {
	assert.Empty(t, tritonModel(t, `runtime: "" batch_input: [] model_operations {}
		input { name: "x" data_type: TYPE_FP32 dims: 1 format: FORMAT_NONE is_shape_tensor: false allow_ragged_batch: False }
		max_batch_size: 2 dynamic_batching { preserve_ordering: false priority_levels: 0 }`).Ignored)
}

func TestTritonBatchesOnlyUnderDynamicBatching(t *testing.T) {
	assert.True(t, tritonModel(t, "max_batch_size: 8").RunAlone)

	m := tritonModel(t, "max_batch_size: 8 dynamic_batching { preferred_batch_size: [2, 4] }")
	assert.Equal(t, []any{8, false, []int{2, 4}}, []any{m.MaxBatchSize, m.RunAlone, m.PreferredBatchSizes})
	assert.Equal(t, 4, tritonModel(t, "dynamic_batching {}").MaxBatchSize, "Triton completes the size")
	assert.Equal(t, []string{"dynamic_batching (without max_batch_size)"},
		tritonModel(t, `dynamic_batching {} input { name: "x" data_type: TYPE_FP32 dims: 1 }`).Ignored)
}

func TestTritonBackendParametersAndGroups(t *testing.T) {
	m := tritonModel(t, `instance_group [{ passive: true kind: KIND_CPU }, { kind: KIND_GPU }]
		parameters [{ key: "gpu_mem_limit" value { string_value: "1024" } }, { key: "enable_mem_arena" value { string_value: "0" } }]`)
	assert.Equal(t, "cuda", m.Device)
	assert.Equal(t, v2.Parameters{"provider_options": map[string]any{"gpu_mem_limit": "1024"}}, m.Extra)
	assert.Equal(t, []string{"parameters.enable_mem_arena", "instance_group[0].kind"}, m.Ignored)
}

package huggingface

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

// quantizedCheckpoint is written by testdata/make_quantized.py.
func quantizedCheckpoint(t *testing.T, name string) (folder, variant) {
	return readChanges(t, folder(filepath.Join("testdata", "quantized", name)))
}

func TestQuantizedCheckpointsGiveTransformersAnswers(t *testing.T) {
	entries, err := os.ReadDir(filepath.Join("testdata", "quantized"))
	require.NoError(t, err)
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) {
			files, want := quantizedCheckpoint(t, entry.Name())
			want.check(t, files)
		})
	}
}

func TestAQuantizedCheckpointTakesIntegersAndSharedAdapters(t *testing.T) {
	files, want := quantizedCheckpoint(t, "gptq-4")
	host := orttest.Host(t)
	rounded := loadOn(t, host, runtimes.Spec{Files: files, DType: "int8"})
	assert.InDelta(t, want.Logprobs[0], rounded.one(t, nil, want.Prompt).Tokens[0].Logprob, 0.2)

	base := loadOn(t, host, runtimes.Spec{Files: files, Device: "cpu"})
	var answers [][]int32
	for _, on := range []*generator{base, nil} {
		spec := adapterSpec(t, adapter("llama"), on, "")
		spec.Base.Spec.Files = files
		g := loadOn(t, host, spec)
		assert.Equal(t, on != nil, g.Info().SharesBase)
		answers = append(answers, tokenIDs(g.one(t, nil, want.Prompt)))
	}
	assert.Equal(t, answers[0], answers[1])
	assert.NotEqual(t, want.Tokens, answers[0][:len(want.Tokens)])
}

func TestOtherQuantizationsAreRefusedWithTheWayForward(t *testing.T) {
	type object = map[string]any
	nvfp4 := object{"group_0": object{"weights": object{"type": "float", "num_bits": 4}}}
	for want, c := range map[string]struct {
		base    string
		changes object
	}{
		`quant_method "bitsandbytes" is not supported`: {"awq", object{"quant_method": "bitsandbytes"}},
		`version "gemv" is not supported`:              {"awq", object{"version": "gemv"}},
		"zero_point: false is not supported":           {"awq", object{"zero_point": false}},
		`qweight" has shape [48 4], but`:               {"awq", object{"quant_method": "gptq", "version": nil}},
		`checkpoint_format "marlin" is not supported`:  {"gptq-4", object{"checkpoint_format": "marlin"}},
		"bits: 3 is not supported":                     {"gptq-4", object{"bits": 3}},
		`rotation: "hadamard" is not supported`:        {"gptq-4", object{"rotation": "hadamard"}},
		`fmt: "e5m2" is not supported`:                 {"fp8", object{"fmt": "e5m2"}},
		`weight" has type I8, which is not supported`:  {"compressed-int8", object{"quant_method": "fp8"}},
		`format "nvfp4-pack-quantized" is not`:         {"compressed-4", object{"format": "nvfp4-pack-quantized"}},
		`type "float" with 4 bits are not`:             {"compressed-4", object{"config_groups": nvfp4}},
		"transform_config":                             {"compressed-4", object{"transform_config": object{"config_groups": 1}}},
		`sparsity_config.format "sparse-24-bitmask"`:   {"compressed-fp8", object{"sparsity_config": object{"format": "sparse-24-bitmask"}}},
	} {
		t.Run(want, func(t *testing.T) {
			files, _ := quantizedCheckpoint(t, c.base)
			var config struct {
				Quantization object `json:"quantization_config"`
			}
			files.readJSON(t, source.ConfigFile, &config)
			maps.Copy(config.Quantization, c.changes)
			files = files.edited(t, object{"quantization_config": config.Quantization})
			requireRefusal(t, files, want)
			requireRefusal(t, files, "serve the model that it was made from")
		})
	}
	t.Run("codes with no quantization_config", func(t *testing.T) {
		files, _ := quantizedCheckpoint(t, "compressed-int8")
		requireRefusal(t, files.edited(t, object{"quantization_config": nil}), "has type I8, and no quantization_config")
	})
}

func TestAQuantizedCheckpointIsChargedAsItsFloats(t *testing.T) {
	for _, name := range []string{"fp8", "compressed-fp8"} {
		files, _ := quantizedCheckpoint(t, name)
		var bytes [2]int64
		for i, f := range []folder{tiny("llama"), files} {
			s, err := source.Open(t.Context(), runtimes.Spec{Files: f}, source.Options{})
			require.NoError(t, err)
			require.NoError(t, s.FindShards(t.Context()))
			bytes[i] = s.FloatBytes()
		}
		assert.InEpsilon(t, bytes[0], bytes[1], 0.2)
	}
}

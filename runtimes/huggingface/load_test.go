package huggingface

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

func requireRefusal(t *testing.T, files folder, want string) {
	t.Helper()
	host := orttest.Host(t)
	free := host.Memory.Free()
	_, err := New(host, Options{}).Load(t.Context(), runtimes.Spec{Files: files})
	require.ErrorContains(t, err, want)
	assert.Equal(t, v2.Invalid, v2.KindOf(err))
	assert.Equal(t, free, host.Memory.Free())
	leftovers, _ := filepath.Glob(filepath.Join(host.CacheDir, "graphs", "*", "*"))
	assert.Empty(t, leftovers)
}

func TestAConfigThatWeCannotHonourFailsByName(t *testing.T) {
	type object = map[string]any
	for want, changes := range map[string]object{
		`model_type "falcon" is not supported`:                       {"model_type": "falcon"},
		`"gpt2" is not supported as an encoder`:                      {"model_type": "gpt2", "architectures": []string{"GPT2ForSequenceClassification"}},
		"LlamaWithValueHead is not supported":                        {"architectures": []string{"LlamaWithValueHead"}},
		`rope_scaling.rope_type: "longrope"`:                         {"rope_scaling": object{"rope_type": "longrope"}},
		"rope_scaling.llama_4_scaling_beta":                          {"rope_scaling": object{"type": "yarn", "factor": 2, "llama_4_scaling_beta": 1}},
		"rope_parameters.partial_rotary_factor: 0.5":                 {"rope_parameters": object{"partial_rotary_factor": 0.5}},
		"rope_parameters.full_attention":                             {"rope_parameters": object{"full_attention": object{"rope_theta": 5}}},
		"rope_theda: no such key (did you mean rope_theta?)":         {"rope_theda": 5},
		"new_option: this key is unknown to transformers":            {"new_option": 1, "transformers_version": "9.0.0"},
		"sliding_window: llama has no sliding window":                {"sliding_window": 8},
		"is_causal: false":                                           {"is_causal": false},
		"is_encoder_decoder: true":                                   {"is_encoder_decoder": true},
		"per_layer_config":                                           {"per_layer_config": object{"1": object{"rms_norm_eps": 1}}},
		"configuration_files":                                        {"configuration_files": []string{"config.4.0.0.json"}},
		"transformers_weights must name":                             {"transformers_weights": "../model.safetensors"},
		`lacks the weight files ["other.safetensors"]`:               {"transformers_weights": "other.safetensors"},
		"rope_scaling.factor":                                        {"rope_scaling": object{"type": "linear"}},
		`hidden_act: "prelu"`:                                        {"hidden_act": "prelu"},
		"partial_rotary_factor: 0.5":                                 {"partial_rotary_factor": 0.5},
		"final_logit_softcapping: 30":                                {"final_logit_softcapping": 30},
		"quantization_config":                                        {"quantization_config": object{"quant_method": "hqq"}},
		"auto_map":                                                   {"auto_map": object{"AutoModelForCausalLM": "my.Model"}},
		"head_dim: RoPE needs an even size":                          {"head_dim": 13},
		`hidden_size: "wide" is not a number`:                        {"hidden_size": "wide"},
		"num_attention_heads: 0 is not":                              {"num_attention_heads": 0},
		`"lm_head.weight" is missing`:                                {"tie_word_embeddings": false},
		`"layers.0.self_attn.q_proj.bias" is missing`:                {"attention_bias": true},
		"has shape [48 32], but config.json implies [64 32]":         {"intermediate_size": 64},
		"has no place for: model.layers.1.input_layernorm.weight, m": {"num_hidden_layers": 1},
	} {
		t.Run(want, func(t *testing.T) { requireRefusal(t, tiny("llama").edited(t, changes), want) })
	}
	t.Run("QK-norm weights without QK-norm", func(t *testing.T) {
		requireRefusal(t, tiny("qwen3").edited(t, object{"model_type": "llama", "architectures": nil}), "self_attn.k_norm.weight")
	})
}

func TestDamagedFilesAreNamedWithTheFix(t *testing.T) {
	const shard = "model-00002-of-00003.safetensors"
	for want, damage := range map[string]func(folder) error{
		shard + ": the file is cut off: it has 5000 of": func(f folder) error { return os.Truncate(f.path(shard), 5000) },
		shard + ": this is not a safetensors file":      func(f folder) error { return os.WriteFile(f.path(shard), []byte("PK\x03\x04 a zip"), 0o644) },
		`lacks the weight files ["` + shard:             func(f folder) error { return os.Remove(f.path(shard)) },
		`["model-00001-of-00003.safetensors" "` + shard: func(f folder) error {
			return errors.Join(os.Remove(f.path(shard)), os.Remove(f.path("model-00001-of-00003.safetensors")))
		},
		"add the index":  func(f folder) error { return os.Remove(f.path("model.safetensors.index.json")) },
		"tokenizer.json": func(f folder) error { return os.Remove(f.path("tokenizer.json")) },
		"line 2":         func(f folder) error { return os.WriteFile(f.path(source.ConfigFile), []byte("{\n\"a\": 1,}"), 0o644) },
	} {
		t.Run(want, func(t *testing.T) {
			files := tiny("llama2-linear").edited(t, nil)
			require.NoError(t, damage(files))
			requireRefusal(t, files, want)
		})
	}
}

// countConversions makes a host's log tell how often weights were converted.
func countConversions(host *runtimes.Host) func() int {
	var log bytes.Buffer
	host.Logger = slog.New(slog.NewTextHandler(&log, nil))
	return func() int { return strings.Count(log.String(), "converted the weights") }
}

func TestAGraphIsCachedUntilItsSourceChanges(t *testing.T) {
	host, files := orttest.Host(t), tiny("llama").edited(t, nil)
	conversions := countConversions(&host)
	before, err := files.List(t.Context())
	require.NoError(t, err)
	first := loadOn(t, host, runtimes.Spec{Files: files})
	loadOn(t, host, runtimes.Spec{Files: files})
	assert.Equal(t, 1, conversions())
	loadOn(t, host, runtimes.Spec{Files: files, DType: "fp16"})
	assert.Equal(t, 2, conversions())
	after, err := files.List(t.Context())
	require.NoError(t, err)
	assert.Equal(t, before, after, "the model's folder is never written to")

	scramble(t, files.path(source.WeightsFile))
	want := files.expected(t)[0]
	assert.NotEqual(t, want.Tokens, tokenIDs(loadOn(t, host, runtimes.Spec{Files: files}).one(t, nil, want.Prompt)))
	require.NoError(t, os.Truncate(files.path(source.WeightsFile), 0))
	want.check(t, first.one(t, nil, want.Prompt))
}

// scramble flips the sign of the later weights in a BF16 file, in place.
func scramble(t *testing.T, path string) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	for i := len(data) - 1; i > len(data)/2; i -= 2 {
		data[i] ^= 0x80
	}
	require.NoError(t, os.WriteFile(path, data, 0o644))
}

func TestAnExportedFolderLoadsWithNoConversionUntilItIsStale(t *testing.T) {
	exported := folder(t.TempDir())
	preparer := New(orttest.Host(t), Options{}).(runtimes.Preparer)
	require.NoError(t, preparer.Prepare(t.Context(), runtimes.Spec{Files: tiny("llama")}, string(exported)))

	host, want := orttest.Host(t), tiny("llama").expected(t)[0]
	conversions := countConversions(&host)
	want.check(t, loadOn(t, host, runtimes.Spec{Files: exported}).one(t, nil, want.Prompt))
	assert.Zero(t, conversions())

	scramble(t, exported.path(source.WeightsFile))
	assert.NotEqual(t, want.Tokens, tokenIDs(loadOn(t, host, runtimes.Spec{Files: exported}).one(t, nil, want.Prompt)))
	assert.Equal(t, 1, conversions())
}

// zeroMiddle damages the one file that matches, and keeps its size and time.
func zeroMiddle(t *testing.T, pattern string) {
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.Len(t, paths, 1)
	info, err := os.Stat(paths[0])
	require.NoError(t, err)
	data, err := os.ReadFile(paths[0])
	require.NoError(t, err)
	clear(data[len(data)/3 : 2*len(data)/3])
	require.NoError(t, errors.Join(os.WriteFile(paths[0], data, 0o644), os.Chtimes(paths[0], info.ModTime(), info.ModTime())))
}

func TestADamagedGraphIsBuiltAgain(t *testing.T) {
	want := tiny("llama").expected(t)[0]
	for _, name := range []string{graph.DataFile, graph.ModelFile} {
		host, exported := orttest.Host(t), folder(t.TempDir())
		conversions := countConversions(&host)
		spec := runtimes.Spec{Files: tiny("llama")}
		require.NoError(t, New(host, Options{}).(runtimes.Preparer).Prepare(t.Context(), spec, string(exported)))

		zeroMiddle(t, filepath.Join(host.CacheDir, "graphs", "*", name))
		want.check(t, loadOn(t, host, spec).one(t, nil, want.Prompt))
		assert.Equal(t, 2, conversions())

		zeroMiddle(t, exported.path("ortserve-*/"+name+".cached"))
		want.check(t, loadOn(t, host, runtimes.Spec{Files: exported}).one(t, nil, want.Prompt))
		assert.Equal(t, 3, conversions())
	}
}

func TestMemorySetsTheContextAndIsAllGivenBack(t *testing.T) {
	const budget = 1 << 20
	host := orttest.Host(t)
	host.Memory = runtimes.NewBudget(budget)
	files := tiny("llama").edited(t, map[string]any{"max_position_embeddings": 8192})
	_, err := New(host, Options{MaxContext: 8192}).Load(t.Context(), runtimes.Spec{Files: files})
	require.ErrorContains(t, err, "lower --max-context")

	g := loadOn(t, host, runtimes.Spec{Files: files})
	assert.Less(t, g.Limits.MaxContext, budget/256)
	longest := g.one(t, v2.Parameters{"truncate": true, "max_new_tokens": 2, "min_new_tokens": 2}, strings.Repeat("x ", 8192))
	assert.Equal(t, g.Limits.MaxContext, longest.PromptTokens+longest.GeneratedTokens)
	require.NoError(t, g.Close())
	assert.EqualValues(t, budget, host.Memory.Free())
}

func TestALoadThatDoesNotFitNamesItsSizeAndADTypeThatDoes(t *testing.T) {
	host, spec := orttest.Host(t), runtimes.Spec{Files: tiny("llama").edited(t, map[string]any{"max_position_embeddings": 8192})}
	weights, err := spec.Files.Stat(t.Context(), source.WeightsFile)
	require.NoError(t, err)
	refusal := func(budget int64) error {
		host.Memory = runtimes.NewBudget(budget)
		_, err := New(host, Options{}).Load(t.Context(), spec)
		assert.Equal(t, budget, host.Memory.Free())
		return err
	}
	// The file holds two bytes for each weight.
	assert.ErrorContains(t, refusal(weights.Size), "try --dtype int8")
	assert.ErrorContains(t, refusal(weights.Size/2), "try --dtype int4")
	assert.Regexp(t, `\(--max-memory\)$`, refusal(weights.Size/8))
	// The weights alone fit, but not with the rotary tables.
	assert.ErrorContains(t, refusal(256<<10), "but only 256 KiB of 256 KiB is free")
}

func TestAModelThatLoadsLaterCannotStallAnEarlierOne(t *testing.T) {
	host := orttest.Host(t)
	g := loadOn(t, host, runtimes.Spec{Files: tiny("llama")})
	var long *codecs.ContextError
	_, err := g.try(t.Context(), nil, strings.Repeat("x", 40_000))
	require.ErrorAs(t, err, &long)
	assert.False(t, long.Crowded)

	require.NoError(t, g.Limits.Budget.Reserve(t.Context(), g.Limits.Budget.Ceiling()-256*g.Limits.TokenBytes))
	_, err = g.try(t.Context(), nil, strings.Repeat("x", 400))
	require.ErrorAs(t, err, &long)
	assert.True(t, long.Crowded)
	require.ErrorContains(t, err, "unload a model or raise --max-memory")
	assert.Equal(t, v2.Invalid, v2.KindOf(err))
	assert.Equal(t, 256, g.TextInfo().MaxTotalTokens)
	want := tiny("llama").expected(t)[0]
	want.check(t, g.one(t, nil, want.Prompt))
}

func TestTheWarmUpIsNotCounted(t *testing.T) {
	for _, model := range []runtimes.Model{load(t, tiny("llama")), loadEncoder(t, runtimes.Spec{Files: tinyEncoder("bert-sequence")})} {
		counts := model.(runtimes.Counter).Counts()
		counts.Cache.MaxTokens = 0
		assert.Zero(t, counts)
	}
}

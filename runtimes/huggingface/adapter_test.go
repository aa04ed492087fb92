package huggingface

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/generate"
	"github.com/ortserve/ortserve/runtimes/internal/ort/kernels"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// adapter is written by testdata/make_adapters.py.
func adapter(name string) folder { return folder(filepath.Join("testdata", "adapters", name)) }

var llamaAdapters = []string{"llama", "llama-default", "llama-patterns", "llama-one-layer"}

func (f folder) baseOf(t *testing.T) folder {
	var config struct {
		Base string `json:"base_model_name_or_path"`
	}
	f.readJSON(t, runtimes.AdapterConfig, &config)
	return folder(filepath.Join("testdata", config.Base))
}

// withOptions is a copy of the adapter, with these keys of its configuration replaced.
func (f folder) withOptions(t *testing.T, changes map[string]any) folder {
	edited := folder(t.TempDir())
	require.NoError(t, os.CopyFS(string(edited), os.DirFS(string(f))))
	var config map[string]any
	f.readJSON(t, runtimes.AdapterConfig, &config)
	maps.Copy(config, changes)
	text, err := json.Marshal(config)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(edited.path(runtimes.AdapterConfig), text, 0o644))
	return edited
}

// adapterSpec has the adapter merged if base is nil.
func adapterSpec(t *testing.T, files folder, base *generator, dtype string) runtimes.Spec {
	lease := func(context.Context) (model runtimes.Model, _ func(), _ error) {
		if base != nil {
			model = base.Model
		}
		return model, func() {}, nil
	}
	return runtimes.Spec{
		Name: filepath.Base(string(files)), Files: files, Device: "cpu", DType: dtype,
		Base: &runtimes.Base{Spec: runtimes.Spec{Files: files.baseOf(t), Device: "cpu", DType: dtype}, Lease: lease},
	}
}

func (g *generator) answersAs(t *testing.T, files folder) {
	t.Helper()
	for _, want := range files.expected(t) {
		got := g.one(t, nil, want.Prompt)
		require.Equal(t, want.Tokens, tokenIDs(got))
		for i, token := range got.Tokens {
			require.InDelta(t, want.Logprobs[i], token.Logprob, 3*tolerance)
		}
	}
}

func TestAdaptersGivePEFTsTokensSharedAndMerged(t *testing.T) {
	for _, name := range append([]string{"llama2-linear", "qwen3", "qwen3-moe", "qwen3_5-moe", "gpt2", "phi3", "gemma3", "gemma4", "granite", "lfm2", "qwen3_5_text", "t5"}, llamaAdapters...) {
		t.Run(name, func(t *testing.T) {
			files, host := adapter(name), orttest.Host(t)
			base := loadOn(t, host, runtimes.Spec{Files: files.baseOf(t), Device: "cpu"})
			shared, merged := loadOn(t, host, adapterSpec(t, files, base, "")), loadOn(t, host, adapterSpec(t, files, nil, ""))
			assert.Equal(t, name != "t5", shared.Info().SharesBase)
			assert.False(t, merged.Info().SharesBase)
			shared.answersAs(t, files)
			merged.answersAs(t, files)
			first := files.expected(t)[0]
			assert.NotEqual(t, base.one(t, nil, first.Prompt).Tokens, shared.one(t, nil, first.Prompt).Tokens)
		})
	}
}

func TestEachInstructionSetAppliesAdapters(t *testing.T) {
	host := orttest.Host(t)
	base := loadOn(t, host, runtimes.Spec{Files: tiny("llama"), Device: "cpu"})
	defer kernels.Use(kernels.InstructionSets()[0])
	for _, name := range llamaAdapters {
		g := loadOn(t, host, adapterSpec(t, adapter(name), base, ""))
		for _, set := range kernels.InstructionSets() {
			kernels.Use(set)
			g.answersAs(t, adapter(name))
		}
	}
}

// The same prompts go to every model, so a prefix that was kept for another would show too.
func TestARowIsTheSameWhateverItsNeighboursAdapters(t *testing.T) {
	for _, dtype := range []string{"fp32", "int8", "int4"} {
		t.Run(dtype, func(t *testing.T) {
			host, expected := orttest.Host(t), adapter("llama").expected(t)
			prompts := []string{expected[0].Prompt, expected[1].Prompt, expected[1].Prompt + "a", "T"}
			loadAll := func(settings v2.Parameters) []*generator {
				all := []*generator{loadOn(t, host, runtimes.Spec{Files: tiny("llama"), Device: "cpu", DType: dtype, Extra: settings})}
				for _, name := range llamaAdapters {
					spec := adapterSpec(t, adapter(name), all[0], dtype)
					spec.Base.Spec.Extra = settings
					all = append(all, loadOn(t, host, spec))
					require.Same(t, all[0].Engine, all[len(all)-1].Engine)
				}
				return all
			}
			apart, together := loadAll(nil), loadAll(v2.Parameters{"prefix_cache_tokens": int64(4096)})
			results := make([][]codecs.Generation, len(together))
			var callers sync.WaitGroup
			for i, g := range together {
				callers.Go(func() {
					var err error
					results[i], err = g.try(t.Context(), nil, prompts...)
					assert.NoError(t, err)
				})
			}
			callers.Wait()
			for i, g := range apart {
				for j, prompt := range prompts {
					alone := g.one(t, nil, prompt).Tokens
					assert.Equal(t, alone, results[i][j].Tokens)
					assert.Equal(t, alone, together[i].one(t, nil, prompt).Tokens)
				}
			}
			assert.Positive(t, together[0].Counts().ReusedTokens)
		})
	}
}

func TestAnAdapterOnIntegersIsNearerToPEFTThanItsBaseIs(t *testing.T) {
	host, files := orttest.Host(t), adapter("llama")
	base := loadOn(t, host, runtimes.Spec{Files: tiny("llama"), Device: "cpu", DType: "int8"})
	g := loadOn(t, host, adapterSpec(t, files, base, "int8"))
	for _, want := range files.expected(t) {
		got, plain := g.one(t, nil, want.Prompt).Tokens[0], base.one(t, nil, want.Prompt).Tokens[0]
		assert.Equal(t, want.Tokens[0], got.ID)
		assert.InDelta(t, want.Logprobs[0], got.Logprob, 0.1)
		assert.NotEqual(t, plain, got)
	}
}

func TestAnAdapterIsChargedAndOutlivesItsBase(t *testing.T) {
	host, files := orttest.Host(t), adapter("llama-default")
	runtime, free := New(host, Options{}), host.Memory.Free()
	base, err := runtime.Load(t.Context(), runtimes.Spec{Files: tiny("llama"), Device: "cpu"})
	require.NoError(t, err)
	adapted, err := runtime.Load(t.Context(), adapterSpec(t, files, &generator{base.(*generate.Model)}, ""))
	require.NoError(t, err)
	file, err := files.Stat(t.Context(), "adapter_model.safetensors")
	require.NoError(t, err)
	assert.GreaterOrEqual(t, adapted.Info().WeightBytes, file.Size)
	assert.LessOrEqual(t, adapted.Info().WeightBytes, 2*file.Size)
	assert.LessOrEqual(t, host.Memory.Free(), free-base.Info().WeightBytes-adapted.Info().WeightBytes)
	g := &generator{adapted.(*generate.Model)}
	assert.Same(t, base.(*generate.Model).Tokenizer, g.Tokenizer)

	require.NoError(t, base.Close())
	g.answersAs(t, files)
	require.NoError(t, adapted.Close())
	assert.Equal(t, free, host.Memory.Free())
}

func TestAnAdaptersSizeCoversABaseThatNothingElseCounts(t *testing.T) {
	runtime, spec := New(orttest.Host(t), Options{}), adapterSpec(t, adapter("llama"), nil, "")
	withBase, err := runtimes.SizeOf(t.Context(), runtime, spec)
	require.NoError(t, err)
	spec.Base.IsSource = true
	alone, err := runtimes.SizeOf(t.Context(), runtime, spec)
	require.NoError(t, err)
	assert.Positive(t, withBase.CPU.CacheBytes)
	assert.Zero(t, alone.CPU.CacheBytes)
	assert.Less(t, alone.CPU.WeightBytes, withBase.CPU.WeightBytes)
	assert.Equal(t, withBase.CUDA, alone.CUDA)
}

func TestAdaptersAreMergedIntoEncoders(t *testing.T) {
	for _, name := range []string{"bert-sequence", "roberta-new-head"} {
		model := loadEncoder(t, adapterSpec(t, adapter(name), nil, ""))
		for _, want := range adapter(name).expected(t) {
			c := encoderCase{Inputs: map[string][]any{"args": {want.Prompt}}, Parameters: v2.Parameters{"function_to_apply": "none", "top_k": nil}}
			output, err := c.run(t.Context(), model)
			require.NoError(t, err, name)
			var scores []float64
			for _, label := range output {
				scores = append(scores, label.(map[string]any)["score"].(float64))
			}
			assert.InDeltaSlice(t, slices.Sorted(slices.Values(want.Logits)), slices.Sorted(slices.Values(scores)), tolerance, name)
		}
	}
	model := loadEncoder(t, adapterSpec(t, adapter("bert-states"), nil, ""))
	for _, want := range adapter("bert-states").expected(t) {
		output, err := encoderCase{Inputs: map[string][]any{"args": {want.Prompt}}}.run(t.Context(), model)
		require.NoError(t, err)
		var states []any
		for _, token := range output[0].([]any) {
			states = append(states, token.([]any)...)
		}
		require.Len(t, states, len(want.Logits))
		assert.InDeltaSlice(t, want.Logits, states, tolerance)
	}
}

func TestAdaptersThatWeWouldMisreadAreRefused(t *testing.T) {
	host := orttest.Host(t)
	base := loadOn(t, host, runtimes.Spec{Files: tiny("llama"), Device: "cpu"})
	for want, changes := range map[string]map[string]any{
		"peft_type: IA3":                {"peft_type": "IA3"},
		"use_dora: true":                {"use_dora": true},
		`bias: "all"`:                   {"bias": "all"},
		`init_lora_weights: "pissa"`:    {"init_lora_weights": "pissa"},
		"alora_invocation_tokens":       {"alora_invocation_tokens": []int{1}},
		"did you mean use_rslora":       {"use_rs_lora": true},
		"unknown to peft":               {"peft_version": "9.0.0", "use_novelty": true},
		"lora_alpha: much":              {"lora_alpha": "much"},
		"task_type: OTHER":              {"task_type": "OTHER"},
		"target_modules: ( is not":      {"target_modules": "("},
		"r and rank_pattern give it 4":  {"r": 4},
		"0.mlp.down_proj\": it has":     {"target_modules": []string{"q_proj"}},
		"0.mlp.up_proj\": it has":       {"exclude_modules": ".*up_proj"},
		"1.mlp.down_proj\": it has":     {"layers_to_transform": 0, "target_modules": []string{"down_proj", "gate_proj", "up_proj", "q_proj", "k_proj", "v_proj", "o_proj"}},
		"check base_model_name_or_path": {"base_model_name_or_path": "tiny/gpt2"},
		"self_attn.k_proj\" has shape":  {"base_model_name_or_path": "tiny/qwen3"},
	} {
		for _, on := range []*generator{base, nil} {
			_, err := New(host, Options{}).Load(t.Context(), adapterSpec(t, adapter("llama").withOptions(t, changes), on, ""))
			assert.ErrorContains(t, err, want)
			assert.Equal(t, v2.Invalid, v2.KindOf(err), want)
		}
	}
}

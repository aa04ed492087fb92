package huggingface

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/generate"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/generate/decoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

const tolerance = 1e-4

func forEachTiny(t *testing.T, test func(t *testing.T, files folder)) {
	entries, err := os.ReadDir(filepath.Join("testdata", "tiny"))
	require.NoError(t, err)
	for _, entry := range entries {
		t.Run(entry.Name(), func(t *testing.T) { test(t, tiny(entry.Name())) })
	}
}

func (want expectation) check(t *testing.T, got codecs.Generation) {
	t.Helper()
	require.Equal(t, want.Tokens, tokenIDs(got))
	assert.Equal(t, want.Text, got.Text)
	assert.Equal(t, len(want.PromptIDs), got.PromptTokens)
	for i, token := range got.Tokens {
		assert.InDelta(t, want.Logprobs[i], token.Logprob, tolerance)
	}
}

func TestTokensEqualTransformersAloneAndBatched(t *testing.T) {
	forEachTiny(t, func(t *testing.T, files folder) {
		g, expected := load(t, files), files.expected(t)
		var prompts []string
		for i := range 4 * len(expected) {
			prompts = append(prompts, expected[i%len(expected)].Prompt)
		}
		batched, err := g.try(t.Context(), nil, prompts...)
		require.NoError(t, err)
		for i, got := range batched {
			expected[i%len(expected)].check(t, got)
		}
		for _, want := range expected {
			want.check(t, g.one(t, nil, want.Prompt))
		}
	})
}

// cpuTargets are a precision with ONNX Runtime's operators and, if they can run it, with ours.
func cpuTargets(t *testing.T, dtype string) []graph.Target {
	chosen, err := newSubject(t, tiny("llama")).chooseTarget(dtype, false)
	require.NoError(t, err)
	return slices.Compact([]graph.Target{chosen, {Float: chosen.Float, Bits: chosen.Bits}})
}

// bareGraph opens a generator's graph, with no engine around it.
func bareGraph(t *testing.T, files folder, target graph.Target) (*source.Model, *decoder.Decoder) {
	s := newSubject(t, files)
	s.start("cpu")
	model, err := decoder.Open(s.build(target), s.pipeline.(generate.Pipeline).Shape, target, ort.SessionOptions{Kernels: target.Kernels})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, model.Close()) })
	require.NoError(t, model.States().Resize(1))
	return s.Model, model
}

func blockRange(first, count int) (blocks []int32) {
	for i := range count {
		blocks = append(blocks, int32(first+i))
	}
	return blocks
}

// firstLogits runs each prompt through the bare graph, in chunks of 100.
func firstLogits(t *testing.T, files folder, target graph.Target) (all [][]float32) {
	_, model := bareGraph(t, files, target)
	require.NoError(t, model.Resize(12))

	for _, want := range files.expected(t) {
		var logits []float32
		var err error
		for cached := 0; cached < len(want.PromptIDs); cached += 100 {
			chunk := want.PromptIDs[cached:min(cached+100, len(want.PromptIDs))]
			logits, err = model.Run([]engine.Row{{Tokens: chunk, Past: cached, Blocks: blockRange(2, 10), Wanted: 1}})
			require.NoError(t, err)
		}
		all = append(all, append([]float32(nil), logits...))
	}
	return all
}

func worstError(t *testing.T, files folder, dtype string) (worst float32) {
	expected := files.expected(t)
	for _, target := range cpuTargets(t, dtype) {
		for i, logits := range firstLogits(t, files, target) {
			require.Len(t, logits, len(expected[i].Logits))
			for token, want := range expected[i].Logits {
				worst = max(worst, logits[token]-want, want-logits[token])
			}
		}
	}
	return worst
}

func TestLogitsEqualTransformers(t *testing.T) {
	forEachTiny(t, func(t *testing.T, files folder) {
		assert.Less(t, worstError(t, files, "fp32"), float32(tolerance))
		// Logits reach 8, where fp16's own steps are 0.008 apart.
		assert.Less(t, worstError(t, files, "fp16"), float32(0.05))
	})
}

// A reference that came out the same without a feature would prove nothing.
func TestTheReferencesDependOnEachFeature(t *testing.T) {
	for name, without := range map[string]map[string]any{
		"llama2-linear":     {"rope_scaling": nil},
		"llama3":            {"rope_scaling": nil},
		"qwen3":             {"rope_scaling": nil},
		"qwen3_5_text":      {"rope_parameters": map[string]any{"rope_theta": 1e4, "partial_rotary_factor": 0.5}},
		"mistral":           {"sliding_window": 9},
		"qwen2":             {"use_sliding_window": false},
		"gpt2-layer-scaled": {"scale_attn_by_inverse_layer_idx": false},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Greater(t, worstError(t, tiny(name).edited(t, without), "fp32"), float32(100*tolerance))
		})
	}
}

// A greedy continuation, sent back as a prompt, must score as it did when generated.
func TestPromptAndRivalLogprobsEqualTransformers(t *testing.T) {
	g, want := load(t, tiny("llama")), tiny("llama").expected(t)[3]
	job, err := g.Engine.Submit(t.Context(), []engine.Request{{
		Prompt: slices.Concat(want.PromptIDs, want.Tokens), ScorePrompt: true, Sampling: sample.Options{MaxNewTokens: 1},
	}})
	require.NoError(t, err)
	defer job.Close()
	event, err := job.Next()
	require.NoError(t, err)
	assert.InDeltaSlice(t, want.Logprobs, event.PromptLogprobs[len(want.PromptIDs)-1:], tolerance)

	options := codecs.GenerateOptions{MaxNewTokens: 1, NumReturnSequences: 1, Details: true, PromptDetails: true, TopTokens: 3}
	options.LogitBias = map[int32]float32{5: 100}
	got, err := g.generate(t.Context(), want.Prompt, options, nil)
	require.NoError(t, err)
	assert.Equal(t, want.PromptIDs, tokenIDs(codecs.Generation{Tokens: got[0].Prompt}))
	assert.True(t, math.IsNaN(float64(got[0].Prompt[0].Logprob)))
	assert.EqualValues(t, 5, got[0].Tokens[0].ID)
	ranked := slices.Sorted(slices.Values(want.Logits))
	for rank, rival := range got[0].Tokens[0].Top {
		assert.Equal(t, ranked[len(ranked)-1-rank], want.Logits[rival.ID])
		assert.InDelta(t, want.Logprobs[0]+want.Logits[rival.ID]-slices.Max(ranked), rival.Logprob, tolerance)
	}
	assert.Len(t, got[0].Tokens[0].Top, 3)
}

func TestAnswersSurviveATightCache(t *testing.T) {
	host := orttest.Host(t)
	g, expected := loadOn(t, host, runtimes.Spec{Files: tiny("llama")}), tiny("llama").expected(t)
	long := v2.Parameters{"max_new_tokens": 200, "min_new_tokens": 200}
	// Equal sequences would share their blocks.
	var prompts []string
	var alone []codecs.Generation
	for _, letter := range "abcdef" {
		prompt := string(letter) + expected[0].Prompt
		prompts, alone = append(prompts, prompt), append(alone, g.one(t, long, prompt))
	}

	// Room for six sequences as they start, and for one as it ends.
	const tokenBytes = 256
	g = loadOn(t, host, runtimes.Spec{Files: tiny("llama")})
	require.NoError(t, host.Memory.Reserve(t.Context(), host.Memory.Free()))
	host.Memory.Release(6 * 64 * tokenBytes)
	crowded, err := g.try(t.Context(), long, prompts...)
	require.NoError(t, err)
	for i, got := range crowded {
		assert.Equal(t, tokenIDs(alone[i]), tokenIDs(got))
	}
	assert.Positive(t, g.Counts().Preemptions)
}

func TestShortRequestsDoNotReserveALongContext(t *testing.T) {
	g := load(t, tiny("llama3"))
	require.Equal(t, 131072, g.Limits.MaxContext)
	var most runtimes.Counts
	options := codecs.GenerateOptions{MaxNewTokens: 100, NumReturnSequences: 16}
	_, err := g.generate(t.Context(), "The old mill stood", options, func(codecs.Chunk) error {
		if counts := g.Counts(); counts.Cache.Bytes > most.Cache.Bytes {
			most = counts
		}
		return nil
	})
	require.NoError(t, err)
	const tokenBytes = 256
	assert.Positive(t, most.Cache.Bytes)
	assert.LessOrEqual(t, most.Cache.Bytes, int64(3*16*110*tokenBytes))
}

//go:build integration && linux

package decoder

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/standin"
)

func TestStandInReplaysStepsWithAdapters(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		int4 := graph.Target{Float: onnxpb.DataType_FLOAT16, CUDA: true, Bits: 4}
		for _, target := range []graph.Target{cudaFP16, cudaBF16, int4, {Float: onnxpb.DataType_FLOAT, CUDA: true, PlainAttention: true}} {
			t.Run("llama", func(t *testing.T) { assertAdaptersReplay(t, gpu, target, "llama", "llama", "llama-one-layer") })
		}
		for base, target := range map[string]graph.Target{"lfm2": cudaFP16, "qwen3_5_text": int4, "qwen3_5-moe": cudaBF16, "gemma4": cudaBF16} {
			t.Run(base, func(t *testing.T) { assertAdaptersReplay(t, gpu, target, base, base) })
		}
	})
}

func assertAdaptersReplay(t *testing.T, gpu *standin.GPU, target graph.Target, base string, names ...string) {
	dir, shape := convert(t, testdata+"/tiny/"+base, target)
	options := ort.SessionOptions{Device: startGPU(t), Captures: true}.WithFusedProducts(true)
	gpu.Take()
	f, err := openUnchecked(dir, shape, target, options, true)
	require.NoError(t, err)
	opening := gpu.Take() // The provider times its products on streams of its own.
	model := &watched{Fast: f, gpu: gpu}
	requests := greedy(shape, 3, 8)
	generate(t, model, shape, target, requests...)
	var adapters []*Adapter
	for i, name := range names {
		adapter, err := f.LoadAdapter(t.Context(), dir, readTuned(t, "adapters/"+name).updates)
		require.NoError(t, err)
		adapters, requests[i].Adapter = append(adapters, adapter), &engine.Adapter{Weights: adapter}
	}
	generate(t, model, shape, target, requests...)
	for _, step := range model.steps[len(model.steps)-5:] {
		assert.Equal(t, []string{"upload", "replay", "download", "wait"}, step.Kinds())
	}
	for _, adapter := range adapters {
		adapter.Free()
	}
	require.NoError(t, f.Close())
	all := slices.Concat(append(model.steps, gpu.Take())...)
	assert.Empty(t, all.Of("fault", "race", "stale"))
	assert.Equal(t, slices.Concat(opening, all).Of("allocate").Bytes(), slices.Concat(opening, all).Of("free").Bytes())
}

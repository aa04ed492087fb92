//go:build integration && linux

package huggingface

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	"github.com/ortserve/ortserve/runtimes/internal/ort/standin"
)

// A load runs each graph once, and refuses an operator that would fall to the CPU.
func TestStandInRunsImageModels(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		forEachVisionModel(t, func(t *testing.T, files folder, _ sight) {
			for _, dtype := range []string{"fp16", "bf16", "fp32", "int8"} {
				events := gpu.Watch(func() {
					model, err := New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: files, Device: "cuda", DType: dtype})
					require.NoError(t, err, dtype)
					require.NoError(t, model.Close())
				})
				assert.NotEmpty(t, events.Of("launch"))
				assert.Empty(t, events.Of("fault"))
			}
		})
	})
}

// A convolution's windows take several times the memory of its input.
func TestStandInBoundsTheMemoryOfAFullBatchOfImages(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		s := newSubject(t, snapshot(t, "microsoft/resnet-50"))
		session, err := ort.Open(filepath.Join(s.build(cudaFP16), graph.ModelFile), s.start("cuda"))
		require.NoError(t, err)
		defer session.Close()
		const batchTokens = 16384
		shape, batches := s.encoderBatches()
		events := gpu.Watch(func() {
			_, err = encoder.Graph{Session: session, Shape: shape}.Run(t.Context(), slices.Repeat(batches[0], batchTokens/shape.Context))
		})
		require.NoError(t, err)
		assert.Empty(t, events.Of("fault", "race"))
		t.Logf("the batch took %d MiB", events.Of("allocate").Bytes()>>20)
		assert.Less(t, events.Of("allocate").Bytes(), 2<<30)
	})
}

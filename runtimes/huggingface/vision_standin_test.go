//go:build integration && linux

package huggingface

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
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

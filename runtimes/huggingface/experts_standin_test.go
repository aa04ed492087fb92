//go:build integration && linux

package huggingface

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort/standin"
)

// The provider's operators time their kernels at each new size of a step, which no captured graph may do.
func TestStandInReplaysExperts(t *testing.T) {
	for capability, dtypes := range map[int][]string{89: {"int8"}, 90: {"bf16"}} {
		t.Run(strconv.Itoa(capability), func(t *testing.T) {
			standin.Run(t, capability, func(gpu *standin.GPU) {
				for _, dtype := range dtypes {
					m := loadOnGPU(t, runtimes.Spec{Files: tiny("qwen3-moe"), DType: dtype})
					events := gpu.Watch(func() {
						for _, texts := range []int{1, 1, 1, 5, 5, 5} {
							require.NoError(t, m.read(texts))
						}
					})
					assert.Empty(t, events.Of("fault", "race"), dtype)
					assert.NotEmpty(t, events.Of("replay"), dtype)
					assert.Subset(t, m.paths(), map[string]bool{"cuda_graphs": true, "fused_experts": true}, "%s: %s", dtype, m.log)
					assert.Equal(t, dtype == "bf16", strings.Contains(m.log.String(), "computed in fp16, not bf16"), "%s: %s", dtype, m.log)
					routings := 0
					for _, launch := range events.Of("launch") {
						if strings.Contains(launch.Name, "SoftmaxTopK") {
							routings++
							require.Contains(t, launch.Name, "__half", "the kernel must read scores in the type that they have")
						}
					}
					assert.Positive(t, routings, dtype)
				}
			})
		})
	}
}

func TestStandInComputesEveryExpertOnAT4(t *testing.T) {
	standin.Run(t, 75, func(gpu *standin.GPU) {
		m := loadOnGPU(t, runtimes.Spec{Files: tiny("qwen3-moe")})
		assert.Regexp(t, `path=fused_experts cause=".+Arch unsupported`, m.log.String())
		assert.Subset(t, m.paths(), map[string]bool{"cuda_graphs": true, "fused_experts": false})
		assert.False(t, m.launches(gpu, "Moe"))
	})
}

func TestStandInSaysThatGemmaComputesEveryExpert(t *testing.T) {
	standin.Run(t, 90, func(*standin.GPU) {
		log := loadOnGPU(t, runtimes.Spec{Files: tiny("gemma4-moe")}).log.String()
		assert.Contains(t, log, "every step computes all of them")
		assert.NotContains(t, log, "computed in fp16")
	})
}

//go:build integration && long && linux

package huggingface

import (
	"strconv"
	"testing"

	"github.com/ortserve/ortserve/runtimes/internal/ort/standin"
)

// Kernels are chosen by head size and by GPU, from a T4 to an RTX 5090.
func TestStandInRunsRealModels(t *testing.T) {
	for capability, bits := range map[int]int{75: 0, 80: 0, 89: 4, 90: 8, 120: 0} {
		t.Run(strconv.Itoa(capability), func(t *testing.T) {
			standin.Run(t, capability, func(gpu *standin.GPU) {
				target := cudaFP16
				target.Bits = bits
				forEachReal(t, func(_ *testing.T, s subject) { s.runOnStandIn(gpu, target) })
			})
		})
	}
}

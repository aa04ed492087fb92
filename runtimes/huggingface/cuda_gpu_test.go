//go:build gpu

package huggingface

import (
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

// These need a GPU, and the CUDA build in ORTSERVE_ORT_LIB. bench/gpu runs them.

// This one goes first and alone: it says what is missing, or fetches that build.
func TestCUDAStarts(t *testing.T) {
	userCache, err := os.UserCacheDir()
	require.NoError(t, err)
	from := library.Source{Path: os.Getenv("ORTSERVE_ORT_LIB"), CacheDir: filepath.Join(userCache, "ortserve"), Logger: slog.Default()}
	if _, err := ort.Start(t.Context(), from, "cuda"); err != nil {
		t.Fatal(err)
	}
}

func agreesWithFP32OnAGPU(t *testing.T, s subject) {
	device := s.start("cuda").Device
	want := s.reference()
	for name, target := range map[string]graph.Target{"fp16": cudaFP16, "bf16": cudaBF16} {
		t.Run(name, func(t *testing.T) {
			if err := ort.CheckBFloat16(device); target == cudaBF16 && err != nil {
				t.Skip("this machine has a GPU without bf16:", err)
			}
			s := subject{s.Model, s.pipeline, t}
			// A GPU rounds inside its kernels too, and in another order.
			tolerance := max(s.tolerance(target), 3*relativeError(t, want, s.rounded(target)))
			assertNear(t, want, s.run(trial{dir: s.build(target), target: target, device: "cuda"}), tolerance)
		})
	}
	// Quantized graphs are held to their own answers on the CPU.
	for _, bits := range []int{8, 4} {
		t.Run("int"+strconv.Itoa(bits), func(t *testing.T) {
			s, target := subject{s.Model, s.pipeline, t}, cudaFP16
			target.Bits = bits
			assertNear(t, s.rounded(target), s.run(trial{dir: s.build(target), target: target, device: "cuda"}), 2*s.tolerance(cudaFP16))
		})
	}
}

func TestGPUAgreesOnTinyModels(t *testing.T) { forEachBuilt(t, agreesWithFP32OnAGPU) }

func TestGPUAgreesOnRealModels(t *testing.T) { forEachReal(t, agreesWithFP32OnAGPU) }

// Through the engine, a batch must score its first tokens as transformers does.
// Later ones may part ways, wherever two tokens are closer than fp16 can tell.
func TestGPUGeneratesAsTransformersDoes(t *testing.T) {
	forEachTiny(t, func(t *testing.T, files folder) {
		g, expected := loadOn(t, orttest.Host(t), runtimes.Spec{Files: files, Device: "cuda"}), files.expected(t)
		var prompts []string
		for _, want := range expected {
			prompts = append(prompts, want.Prompt)
		}
		generations, err := g.try(t.Context(), nil, prompts...)
		require.NoError(t, err)
		for i, got := range generations {
			for j, token := range got.Tokens {
				assert.InDelta(t, expected[i].Logprobs[j], token.Logprob, 0.15)
				if token.ID != expected[i].Tokens[j] {
					break
				}
			}
		}
	})
}

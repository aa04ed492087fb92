//go:build integration && linux

package huggingface

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	"github.com/ortserve/ortserve/runtimes/internal/ort/standin"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestStandInNamesAGPUThatTheLibraryHasNoCodeFor(t *testing.T) {
	standin.Run(t, 100, func(*standin.GPU) {
		_, err := tryOnGPU(t, orttest.Host(t), runtimes.Spec{Files: tiny("llama")})
		require.ErrorContains(t, err, "cannot use cuda:1: this build of ONNX Runtime has no code for the Stand-in GPU, whose compute capability is 10.0; "+
			"it was compiled for 7.5, 8.0, 8.6, 8.9, 9.0, 12.0. Name a build for this GPU with --ort-lib")

		var log strings.Builder
		source := orttest.Source(t)
		source.Logger = slog.New(slog.NewTextHandler(&log, nil))
		device, err := ort.Start(t.Context(), source, "auto")
		require.NoError(t, err)
		assert.False(t, device.CUDA)
		assert.Regexp(t, `level=WARN msg="chose a device, leaving a GPU unused".* has no code for`, log.String())
	})
}

func TestStandInNamesAMissingDriver(t *testing.T) {
	if _, err := os.Stat("/dev/nvidiactl"); err == nil {
		t.Skip("this machine has an NVIDIA driver")
	}
	standin.Run(t, 90, func(gpu *standin.GPU) {
		gpu.WithoutDriver(func() {
			_, err := tryOnGPU(t, orttest.Host(t), runtimes.Spec{Files: tiny("llama")})
			require.ErrorContains(t, err, "cannot use cuda:1: no NVIDIA driver (libcuda.so.1) was found: install driver 580 or newer")
		})
	})
}

func TestStandInNamesAnExhaustedDevice(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		assertFull := func(err error, words string) {
			t.Helper()
			assert.ErrorContains(t, err, "cuda:1 is out of memory "+words)
			assert.Equal(t, v2.Overloaded, v2.KindOf(err))
		}
		for _, files := range []folder{tiny("llama"), seq2seq("t5"), tinyEncoder("bert-states")} {
			gpu.WithLargestAllocation(1000, func() {
				m, err := tryOnGPU(t, orttest.Host(t), runtimes.Spec{Files: files})
				assertFull(err, "to load the model: stop other programs on the GPU (see nvidia-smi), unload a model, or use a smaller --dtype")
				assert.NotContains(t, m.log.String(), "level=ERROR", "no fast path is to blame")
			})
		}

		for files, words := range map[folder]string{
			tiny("llama"):              "for the KV cache or a step's buffers: less is free than --max-device-memory counts on, so lower that",
			tinyEncoder("bert-states"): "for a run's activations: these need what --max-device-memory leaves, so lower that",
		} {
			m := loadOnGPU(t, runtimes.Spec{Files: files})
			gpu.WithLargestAllocation(0, func() { assertFull(m.read(40), words) })
			assert.NoError(t, m.read(2), "the model serves again once there is memory")
		}

		// The provider ignores a limit that the weights alone exceed.
		_, err := tryOnGPU(t, orttest.Host(t), runtimes.Spec{Files: tiny("llama"), Extra: v2.Parameters{"provider_options": `{"gpu_mem_limit": 200000}`}})
		assert.ErrorContains(t, err, "raise gpu_mem_limit in the model's provider_options")
	})
}

func TestStandInReportsALostDeviceAsFatal(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		generator, encoder := loadOnGPU(t, runtimes.Spec{Files: tiny("llama")}), loadOnGPU(t, runtimes.Spec{Files: tinyEncoder("bert-states")})
		require.NoError(t, encoder.Model.(runtimes.Fallible).Fault())
		gpu.WithIllegalAddress(func() {
			assert.ErrorContains(t, generator.read(5), "cuda:1 has stopped working: restart the server")
		})
		assert.ErrorIs(t, encoder.Model.(runtimes.Fallible).Fault(), runtimes.ErrFatal)
	})
}

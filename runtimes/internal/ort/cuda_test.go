//go:build linux

package ort

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
)

func (s sandbox) installDriver() { s.compile(s.system+"/libcuda.so.1", "fake_cuda.c") }

// skipIfInstalled is for tests of what happens without some libraries.
func (s sandbox) skipIfInstalled(names ...string) {
	for _, name := range names {
		if _, err := library.OpenShared(name); err == nil {
			s.Skipf("this machine has %s", name)
		}
	}
}

// useCPUBuild names a library that has no CUDA provider beside it.
func (s *sandbox) useCPUBuild() {
	s.source.Path = placeFile(s.T, s.real, s.TempDir()+"/libonnxruntime.so.1")
}

func TestWithoutADriver(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.skipIfInstalled("libcuda.so.1")
		s.useCPUBuild()
		s.assertStartFails("cuda", "cannot use cuda:0", "no NVIDIA driver (libcuda.so.1)", "driver 580 or newer", "--gpus all")
		assert.Empty(s, process.loaded)

		s.requireStartsOnCPU("auto")
		s.requireStartsOnCPU("")
		assert.Equal(s, 1, strings.Count(s.log.String(), `level=INFO msg="chose a device" device=cpu reason="no NVIDIA driver`))
		s.assertStartFails("cuda", "has loaded ONNX Runtime's CPU build", s.source.Path, "restart it with --device cuda")
	})
}

func TestDriverFaultsAreNamed(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.installDriver()
		s.assertStartFails("cuda:2", "cannot use cuda:2", "no such device", "shows 2")
		for status, cause := range map[string]string{
			"100": "shows no device",
			"34":  "toolkit's stub",
			"803": "does not start: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)",
		} {
			s.Setenv("FAKE_STATUS", status)
			s.assertStartFails("cuda", cause)
		}
		s.Setenv("FAKE_STATUS", "0")
		s.useCPUBuild()
		s.assertStartFails("cuda:1", s.source.Path+" is a CPU build", library.CUDAProvider)
	})
}

func TestMissingCUDALibrariesAreNamedBeforeAnyFetch(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.skipIfInstalled("libcudart.so.13", "libcublas.so.13", "libcublasLt.so.13", "libcudnn.so.9")
		s.hideInstalled()
		s.installDriver()
		s.compile(s.system+"/libcurand.so.10", "")
		s.Setenv("FAKE_VERSION", "12040")
		s.Setenv("FAKE_CAPABILITY", "70")
		s.assertStartFails("cuda", "needs CUDA 13", "runs CUDA up to 12.4 (install driver 580 or newer)",
			"Fake GPU 0 has compute capability 7.0, below 7.5",
			"missing (libcublasLt.so.13, libcublas.so.13, libcudart.so.13)", "cuDNN 9 is missing (libcudnn.so.9)", "LD_LIBRARY_PATH")

		placeFile(s.T, s.real, s.beside+"/libonnxruntime.so.1")
		s.requireStartsOnCPU("auto")
		assert.Regexp(s, `level=WARN msg="chose a device, leaving a GPU unused" device=cpu .*libcudart.so.13`, s.log.String())
		assert.NoDirExists(s, s.source.CacheDir+"/onnxruntime")
	})
}

func TestAutoFetchesTheCUDABuildWhereItCanRun(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.hideInstalled()
		s.installDriver()
		needs := library.PinnedCUDANeeds()
		for _, name := range append(needs.Runtime, needs.CuDNN) {
			s.compile(s.system+"/"+name, "")
		}
		placeFile(s.T, s.real, s.beside+"/libonnxruntime.so.1")
		s.Setenv("PATH", "")
		s.assertStartFails("cuda", "onnxruntime-gpu 1.30.0", "pip: not installed")
		assert.ErrorContains(s, Fetch(s.Context(), s.source, "auto"), "onnxruntime-gpu")

		s.Setenv("FAKE_DEVICES", "0")
		assert.NoError(s, Fetch(s.Context(), s.source, "auto"))
		assert.ErrorContains(s, Fetch(s.Context(), s.source, "cuda"), "onnxruntime-gpu", "a named device needs no GPU")
	})
}

func TestANamedBuildIsJudgedByItsOwnNeeds(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.skipIfInstalled("libcudart.so.12", "libcudnn.so.8")
		s.installDriver()
		s.Setenv("FAKE_VERSION", "12040")
		s.useCPUBuild()
		elsewhere := s.TempDir()
		s.compile(elsewhere+"/libcudart.so.12", "")
		s.compile(elsewhere+"/libcudnn.so.8", "")
		s.compile(strings.Replace(s.source.Path, "libonnxruntime.so.1", library.CUDAProvider, 1), "",
			"-L"+elsewhere, "-Wl,--no-as-needed", "-l:libcudart.so.12", "-l:libcudnn.so.8")
		s.assertStartFails("cuda", "needs CUDA 12, but CUDA 12 runtime libraries are missing (libcudart.so.12); cuDNN 8 is missing")

		placeFile(s.T, elsewhere+"/libcudart.so.12", s.system+"/libcudart.so.12")
		placeFile(s.T, elsewhere+"/libcudnn.so.8", s.system+"/libcudnn.so.8")
		s.assertStartFails("cuda", "the CUDA provider beside "+s.source.Path+" does not start")
		s.requireStartsOnCPU("auto")
	})
}

func TestDeviceMemory(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.installDriver()
		free, total, err := DeviceMemory(Device{CUDA: true, Index: 1})
		require.NoError(s, err)
		assert.Equal(s, []int64{11 << 30, 80 << 30}, []int64{free, total})
		_, _, err = DeviceMemory(Device{CUDA: true, Index: 2})
		assert.ErrorContains(s, err, "no such device")
		_, _, err = DeviceMemory(Device{})
		assert.ErrorContains(s, err, "no device memory")
	})
}

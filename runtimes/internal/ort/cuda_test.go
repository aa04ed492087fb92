//go:build linux

package ort

import (
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
)

func (s sandbox) installDriver() { s.compile(s.system+"/libcuda.so.1", "fake_cuda.c") }

// skipIfInstalled is for tests of what happens without some libraries.
func (s sandbox) skipIfInstalled(names ...string) {
	for _, name := range names {
		if unloadable(name) == "" {
			s.Skipf("this machine has %s", name)
		}
	}
}

// useCPUBuild names a library that has no CUDA provider beside it.
func (s *sandbox) useCPUBuild() {
	s.host.Library = placeFile(s.T, s.real, s.TempDir()+"/libonnxruntime.so.1")
}

func TestWithoutADriver(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.skipIfInstalled(driverLibrary)
		s.useCPUBuild()
		s.assertStartFails("cuda", "cannot use cuda:0", "no NVIDIA driver (libcuda.so.1)", "driver 580 or newer", "--gpus all")
		assert.Empty(s, process.libraryPath)

		s.requireStartsOnCPU("auto")
		s.requireStartsOnCPU("")
		assert.Equal(s, 1, strings.Count(s.log.String(), `level=INFO msg="chose a device" device=cpu reason="no NVIDIA driver`))
		s.assertStartFails("cuda", "has loaded ONNX Runtime's CPU build", s.host.Library, "restart it with --device cuda")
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
		s.assertStartFails("cuda:1", s.host.Library+" is a CPU build", library.CUDAProvider)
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
		assert.NoDirExists(s, s.host.CacheDir+"/onnxruntime")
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
		assert.ErrorContains(s, Fetch(s.Context(), s.host, "auto"), "onnxruntime-gpu")

		s.Setenv("FAKE_DEVICES", "0")
		assert.NoError(s, Fetch(s.Context(), s.host, "auto"))
		assert.ErrorContains(s, Fetch(s.Context(), s.host, "cuda"), "onnxruntime-gpu", "a named device needs no GPU")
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
		s.compile(strings.Replace(s.host.Library, "libonnxruntime.so.1", library.CUDAProvider, 1), "",
			"-L"+elsewhere, "-Wl,--no-as-needed", "-l:libcudart.so.12", "-l:libcudnn.so.8")
		s.assertStartFails("cuda", "needs CUDA 12, but CUDA 12 runtime libraries are missing (libcudart.so.12); cuDNN 8 is missing")

		placeFile(s.T, elsewhere+"/libcudart.so.12", s.system+"/libcudart.so.12")
		placeFile(s.T, elsewhere+"/libcudnn.so.8", s.system+"/libcudnn.so.8")
		s.assertStartFails("cuda", "the CUDA provider beside "+s.host.Library+" does not start")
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

// The fake driver's handlers end the process, so passing means that Go's are back.
func TestSignalHandlersSurviveCUDA(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.installDriver()
		received := make(chan os.Signal, 1)
		signal.Notify(received, syscall.SIGTERM)
		startDriver := func() error {
			_, err := new(gpuInfo).openDriver()
			return err
		}
		failure := errors.New("set-up failed")

		// The second call begins when the handlers are already replaced, and ends last.
		entered, leave, left := make(chan struct{}), make(chan struct{}), make(chan error)
		require.ErrorIs(s, keepSignalHandlers(func() error {
			require.NoError(s, startDriver())
			go func() {
				left <- keepSignalHandlers(func() error {
					close(entered)
					<-leave
					return startDriver()
				})
			}()
			<-entered
			return failure
		}), failure)
		close(leave)
		require.NoError(s, <-left)

		require.NoError(s, syscall.Kill(os.Getpid(), syscall.SIGTERM))
		assert.Equal(s, syscall.SIGTERM, <-received)
		var absent *gpuInfo
		assert.Panics(s, func() { absent.capability++ })
	})
}

func TestCUDASettings(t *testing.T) {
	device := Device{CUDA: true, Index: 1}
	settings, err := cudaSettings(device, map[string]string{"cudnn_conv_algo_search": "EXHAUSTIVE", "use_tf32": "0"})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"device_id": "1", "cudnn_conv_algo_search": "EXHAUSTIVE", "use_tf32": "0", "sdpa_kernel": attentionKernels}, settings)
	settings, err = cudaSettings(device, nil)
	require.NoError(t, err)
	assert.Equal(t, "HEURISTIC", settings["cudnn_conv_algo_search"], "an exhaustive search would run again for each new shape")
	_, err = cudaSettings(device, map[string]string{"enable_cuda_graph": "1"})
	assert.ErrorContains(t, err, "enable_cuda_graph")
	_, err = cudaSettings(device, map[string]string{"device_id": "0"})
	assert.ErrorContains(t, err, `device_id is "0", but the model's device is cuda:1`)
}

//go:build linux

package cuda

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
)

// The fake driver's handlers end the process, so passing means that Go's are back.
func TestSignalHandlersSurviveCUDA(t *testing.T) {
	// Once it is open, the dynamic loader finds it by its soname.
	driver := filepath.Join(t.TempDir(), driverLibrary)
	output, err := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-Wl,-soname,"+driverLibrary, "-o", driver, "../testdata/fake_cuda.c").CombinedOutput()
	require.NoError(t, err, "%s", output)
	_, err = library.OpenShared(driver)
	require.NoError(t, err)

	received := make(chan os.Signal, 1)
	signal.Notify(received, syscall.SIGTERM)
	startDriver := func() error {
		_, err := new(GPU).openDriver()
		return err
	}
	failure := errors.New("set-up failed")

	// The second call begins when the handlers are already replaced, and ends last.
	entered, leave, left := make(chan struct{}), make(chan struct{}), make(chan error)
	require.ErrorIs(t, KeepSignalHandlers(func() error {
		require.NoError(t, startDriver())
		go func() {
			left <- KeepSignalHandlers(func() error {
				close(entered)
				<-leave
				return startDriver()
			})
		}()
		<-entered
		return failure
	}), failure)
	close(leave)
	require.NoError(t, <-left)

	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
	assert.Equal(t, syscall.SIGTERM, <-received)
	var absent *GPU
	assert.Panics(t, func() { absent.Capability++ })
}

func TestCUDASettings(t *testing.T) {
	device := Device(1)
	settings, err := device.settings(map[string]string{"cudnn_conv_algo_search": "EXHAUSTIVE", "use_tf32": "1"})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"device_id": "1", "cudnn_conv_algo_search": "EXHAUSTIVE", "use_tf32": "1", "sdpa_kernel": attentionKernels}, settings)
	settings, err = device.settings(nil)
	require.NoError(t, err)
	assert.Equal(t, "HEURISTIC", settings["cudnn_conv_algo_search"], "an exhaustive search would run again for each new shape")
	assert.Equal(t, "0", settings["use_tf32"], "fp32 means fp32")
	_, err = device.settings(map[string]string{"enable_cuda_graph": "1"})
	assert.ErrorContains(t, err, "enable_cuda_graph")
	_, err = device.settings(map[string]string{"device_id": "0"})
	assert.ErrorContains(t, err, `device_id is "0", but the model's device is cuda:1`)
}

package ort

/*
#include <signal.h>

static struct sigaction saved_handlers[NSIG];

static void save_handlers(void) {
	for (int number = 1; number < NSIG; number++) {
		if (sigaction(number, NULL, &saved_handlers[number]) != 0) saved_handlers[number].sa_handler = SIG_DFL;
	}
}

// Signals that had no handler are left alone: os/signal may have taken one since.
static void restore_handlers(void) {
	for (int number = 1; number < NSIG; number++) {
		const struct sigaction *saved = &saved_handlers[number];
		if (saved->sa_handler != SIG_DFL && saved->sa_handler != SIG_IGN) sigaction(number, saved, NULL);
	}
}
*/
import "C"

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"sync"

	binding "github.com/yalue/onnxruntime_go"

	v2 "github.com/ortserve/ortserve/v2"
)

// attachCUDA has a session run on the device. Call it under keepSignalHandlers.
func attachCUDA(options *binding.SessionOptions, device Device, providerOptions map[string]string) error {
	settings, err := cudaSettings(device, providerOptions)
	if err != nil {
		return err
	}
	cuda, err := binding.NewCUDAProviderOptions()
	if err != nil {
		return fmt.Errorf("attach %s: %w", device, err)
	}
	defer cuda.Destroy() //nolint:errcheck // It fails only when destroyed twice.
	if err := cuda.Update(settings); err != nil {
		return fmt.Errorf("CUDA provider options: %w", err)
	}
	if err := options.AppendExecutionProviderCUDA(cuda); err != nil {
		return fmt.Errorf("attach %s: %w", device, err)
	}
	return nil
}

// attentionKernels is the mask of those that are on by default, less cuDNN's (8).
// The provider prefers that one from compute capability 9.0, and it compiles a
// plan for each new shape, which every prompt length and batch size is.
const attentionKernels = "631"

func cudaSettings(device Device, providerOptions map[string]string) (map[string]string, error) {
	index := strconv.Itoa(device.Index)
	settings := map[string]string{
		"device_id": index,
		// An exhaustive search would time every kernel again for each new shape.
		"cudnn_conv_algo_search": "HEURISTIC",
		"sdpa_kernel":            attentionKernels,
	}
	maps.Copy(settings, providerOptions)
	if captures, _ := strconv.ParseBool(settings["enable_cuda_graph"]); captures {
		return nil, v2.Errorf(v2.Invalid, "the provider option enable_cuda_graph replays one run's shapes and addresses, "+
			"and would answer every request as it did the first: remove it")
	}
	if settings["device_id"] != index {
		return nil, v2.Errorf(v2.Invalid, "the provider option device_id is %q, but the model's device is %s: choose it with the device setting alone",
			settings["device_id"], device)
	}
	return settings, nil
}

// tryCUDAProvider loads the provider, which ONNX Runtime would otherwise put
// off until the first model, when it is too late to choose the CPU.
func tryCUDAProvider(device Device) error {
	options, err := binding.NewSessionOptions()
	if err != nil {
		return err
	}
	defer options.Destroy() //nolint:errcheck // It fails only when destroyed twice.
	attach := func() error { return attachCUDA(options, device, nil) }
	return keepSignalHandlers(func() error {
		if err := findCUDARuntime(); err != nil {
			// The provider's own complaint says more.
			return cmp.Or(attach(), err)
		}
		return onDevice(device, attach)
	})
}

// handlerKeepers counts the calls of keepSignalHandlers in progress. Only the
// first saves, since a later one might see handlers that are already replaced.
var handlerKeepers struct {
	sync.Mutex
	count int
}

// keepSignalHandlers runs setUp and puts Go's signal handlers back. CUDA's
// libraries may install their own, which would end draining on SIGTERM and turn
// a recoverable panic into a crash. Calls may nest and overlap.
func keepSignalHandlers(setUp func() error) error {
	handlerKeepers.Lock()
	if handlerKeepers.count++; handlerKeepers.count == 1 {
		C.save_handlers()
	}
	handlerKeepers.Unlock()
	defer func() {
		handlerKeepers.Lock()
		defer handlerKeepers.Unlock()
		handlerKeepers.count--
		C.restore_handlers()
	}()
	return setUp()
}

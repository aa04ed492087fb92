package cuda

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"

	binding "github.com/yalue/onnxruntime_go"

	v2 "github.com/ortserve/ortserve/v2"
)

// ProviderOptions say how a session uses its device.
type ProviderOptions struct {
	// Settings are the user's, under the provider's own names.
	Settings map[string]string
	// Stream, unless 0, takes the session's work. Captures lets its runs be captured.
	Stream   Stream
	Captures bool
}

// Attach has a session run on the device. Call it under [KeepSignalHandlers].
func (d Device) Attach(options *binding.SessionOptions, providerOptions ProviderOptions) error {
	settings, err := d.settings(providerOptions.Settings)
	if err != nil {
		return err
	}
	if providerOptions.Stream != 0 {
		settings["has_user_compute_stream"], settings["user_compute_stream"] = "1", strconv.FormatUint(uint64(providerOptions.Stream), 10)
	}
	if providerOptions.Captures { // It then refuses copies to and from the CPU, and keeps each thread's cuBLAS.
		settings["enable_cuda_graph"] = "1"
	}
	provider, err := binding.NewCUDAProviderOptions()
	if err != nil {
		return fmt.Errorf("attach %s: %w", d, err)
	}
	defer provider.Destroy() //nolint:errcheck // It fails only when destroyed twice.
	if err := provider.Update(settings); err != nil {
		return fmt.Errorf("CUDA provider options: %w", err)
	}
	if err := options.AppendExecutionProviderCUDA(provider); err != nil {
		return fmt.Errorf("attach %s: %w", d, err)
	}
	return nil
}

// attentionKernels is the mask of those that are on by default, less cuDNN's (8).
// The provider prefers that one from compute capability 9.0, and it compiles a
// plan for each new shape, which every prompt length and batch size is.
const attentionKernels = "631"

func (d Device) settings(providerOptions map[string]string) (map[string]string, error) {
	index := strconv.Itoa(int(d))
	settings := map[string]string{
		"device_id": index,
		// An exhaustive search would time every kernel again for each new shape.
		"cudnn_conv_algo_search": "HEURISTIC",
		"sdpa_kernel":            attentionKernels,
		// Otherwise fp32 products would keep only 10 bits of each factor.
		"use_tf32": "0",
	}
	maps.Copy(settings, providerOptions)
	if captures, _ := strconv.ParseBool(settings["enable_cuda_graph"]); captures {
		return nil, v2.Errorf(v2.Invalid, "the provider option enable_cuda_graph replays one run's shapes and addresses, "+
			"and would answer every request as it did the first: remove it")
	}
	if settings["device_id"] != index {
		return nil, v2.Errorf(v2.Invalid, "the provider option device_id is %q, but the model's device is %s: choose it with the device setting alone",
			settings["device_id"], d)
	}
	return settings, nil
}

// TryProvider loads the provider beside the loaded library, which ONNX Runtime would
// otherwise put off until the first model, when it is too late to choose the CPU.
func (d Device) TryProvider(libraryPath string) error {
	options, err := binding.NewSessionOptions()
	if err != nil {
		return err
	}
	defer options.Destroy() //nolint:errcheck // It fails only when destroyed twice.
	attach := func() error { return d.Attach(options, ProviderOptions{}) }
	return KeepSignalHandlers(func() error {
		if err := findRuntime(libraryPath); err != nil {
			// The provider's own complaint says more.
			return cmp.Or(attach(), err)
		}
		return d.Do(attach)
	})
}

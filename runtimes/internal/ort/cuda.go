package ort

import (
	"maps"
	"strconv"

	binding "github.com/yalue/onnxruntime_go"
)

func attachCUDA(options *binding.SessionOptions, device Device, providerOptions map[string]string) error {
	cuda, err := binding.NewCUDAProviderOptions()
	if err != nil {
		return err
	}
	defer cuda.Destroy() //nolint:errcheck // It fails only when destroyed twice.
	settings := map[string]string{"device_id": strconv.Itoa(device.Index)}
	maps.Copy(settings, providerOptions)
	if err := cuda.Update(settings); err != nil {
		return err
	}
	return options.AppendExecutionProviderCUDA(cuda)
}

func keepSignalHandlers(setUp func() error) error { return setUp() }

package ort

import (
	"errors"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/ort/cuda"
	v2 "github.com/ortserve/ortserve/v2"
)

// Device is where a session computes. The zero value is the CPU.
type Device struct {
	CUDA  bool
	Index int
}

func (d Device) String() string {
	if d.CUDA {
		return d.gpu().String()
	}
	return "cpu"
}

func (d Device) gpu() cuda.Device { return cuda.Device(d.Index) }

func parseDevice(name string) (device Device, auto bool, err error) {
	switch name {
	case "", "auto":
		return Device{}, true, nil
	case "cpu":
		return Device{}, false, nil
	case "cuda":
		return Device{CUDA: true}, false, nil
	}
	if number, ok := strings.CutPrefix(name, "cuda:"); ok {
		if index, err := strconv.ParseUint(number, 10, 16); err == nil {
			return Device{CUDA: true, Index: int(index)}, false, nil
		}
	}
	return Device{}, false, v2.Errorf(v2.Invalid, "device: %q is not auto, cpu, cuda or cuda:N", name)
}

const bfloat16Capability = 80

// CheckBFloat16 refuses a GPU that has no bf16 arithmetic, where the provider
// would load the graph and fail in its first run.
func CheckBFloat16(device Device) error {
	gpu, err := device.gpu().Probe()
	if err == nil && gpu.Capability < bfloat16Capability {
		return v2.Errorf(v2.Invalid, "dtype bf16 needs compute capability 8.0, and the %s has %d.%d; use --dtype fp16",
			gpu.Name, gpu.Capability/10, gpu.Capability%10)
	}
	return err
}

// LacksBFloat16 is true only for a GPU that is here and too old. A model may be
// prepared for one that is not here.
func LacksBFloat16(name string) bool {
	device, _, _ := parseDevice(name)
	gpu, err := device.gpu().Probe()
	return err == nil && gpu.Capability < bfloat16Capability
}

// HasFlashAttention reports whether the device is a GPU that can run the provider's flash kernels.
func HasFlashAttention(device Device) bool {
	const flashCapability = 80
	if !device.CUDA {
		return false
	}
	gpu, err := device.gpu().Probe()
	return err == nil && gpu.Capability >= flashCapability
}

// DeviceMemory is a CUDA device's memory in bytes.
func DeviceMemory(device Device) (free, total int64, err error) {
	if !device.CUDA {
		return 0, 0, errors.New("the CPU has no device memory")
	}
	free, total, err = device.gpu().Memory()
	return free, total, device.explain(err, toStart)
}

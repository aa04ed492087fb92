package ort

/*
#include <dlfcn.h>
#include <stddef.h>

// The driver API is called through dlsym, so that building needs no CUDA
// toolkit and running on a CPU needs no driver.
enum { CUDA_ERROR_NOT_FOUND = 500, COMPUTE_CAPABILITY_MAJOR = 75, COMPUTE_CAPABILITY_MINOR = 76 };

#define CALL(name, signature, ...) ({ \
	int (*function) signature = dlsym(driver, name); \
	function ? function(__VA_ARGS__) : CUDA_ERROR_NOT_FOUND; \
})

static const char *driver_error_name(void *driver, int status) {
	const char *name = NULL;
	CALL("cuGetErrorName", (int, const char **), status, &name);
	return name ? name : "CUDA error";
}

static int driver_init(void *driver, int *version, int *devices) {
	int status = CALL("cuInit", (unsigned), 0);
	if (!status) status = CALL("cuDriverGetVersion", (int *), version);
	if (!status) status = CALL("cuDeviceGetCount", (int *), devices);
	return status;
}

static int driver_describe(void *driver, int index, char *name, int name_size, int *major, int *minor) {
	int device;
	int status = CALL("cuDeviceGet", (int *, int), &device, index);
	if (!status) status = CALL("cuDeviceGetName", (char *, int, int), name, name_size, device);
	if (!status) status = CALL("cuDeviceGetAttribute", (int *, int, int), major, COMPUTE_CAPABILITY_MAJOR, device);
	if (!status) status = CALL("cuDeviceGetAttribute", (int *, int, int), minor, COMPUTE_CAPABILITY_MINOR, device);
	return status;
}

// The current context belongs to the thread, so this is all one call.
static int driver_memory(void *driver, int index, size_t *free_bytes, size_t *total_bytes) {
	int device;
	void *context;
	int status = CALL("cuDeviceGet", (int *, int), &device, index);
	if (!status) status = CALL("cuDevicePrimaryCtxRetain", (void **, int), &context, device);
	if (status) return status;
	status = CALL("cuCtxPushCurrent_v2", (void *), context);
	if (!status) {
		status = CALL("cuMemGetInfo_v2", (size_t *, size_t *), free_bytes, total_bytes);
		CALL("cuCtxPopCurrent_v2", (void **), &context);
	}
	CALL("cuDevicePrimaryCtxRelease_v2", (int), device);
	return status;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"unsafe"

	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	driverLibrary = "libcuda.so.1"

	cudaErrorStubLibrary = 34
	cudaErrorNoDevice    = 100
)

// firstDrivers is the first Linux driver series that runs each CUDA version.
var firstDrivers = map[int]int{12: 525, 13: 580}

// noGPUError means that the machine has no GPU to offer, which is no fault
// unless one was asked for.
type noGPUError struct{ reason, fix string }

func (e noGPUError) Error() string { return e.reason + ": " + e.fix }

func noGPU(reason, fix string) error {
	return v2.Errorf(v2.Invalid, "%w", noGPUError{reason, fix})
}

// gpuInfo is what the driver says of a device.
type gpuInfo struct {
	driver unsafe.Pointer
	// driverVersion is the newest CUDA that the driver runs: 13020 is 13.2.
	driverVersion int
	name          string
	// capability is the compute capability: 75 is 7.5.
	capability int
}

func (g gpuInfo) driverCUDA() string {
	return fmt.Sprintf("%d.%d", g.driverVersion/1000, g.driverVersion%1000/10)
}

func (g gpuInfo) failure(status C.int) error {
	return fmt.Errorf("%s (%d)", C.GoString(C.driver_error_name(g.driver, status)), int(status))
}

func hasGPU() bool {
	_, err := probeGPU(0)
	return err == nil
}

// probeGPU asks the driver about a device. It needs no other CUDA library.
func probeGPU(index int) (gpu gpuInfo, err error) {
	if runtime.GOOS != "linux" {
		return gpu, noGPU("CUDA needs Linux", "use --device cpu")
	}
	err = keepSignalHandlers(func() error {
		devices, err := gpu.openDriver()
		if err != nil {
			return err
		}
		if index >= devices {
			return v2.Errorf(v2.Invalid, "there is no such device: the NVIDIA driver shows %d, numbered from cuda:0 (see CUDA_VISIBLE_DEVICES)", devices)
		}
		var name [256]C.char
		var major, minor C.int
		if status := C.driver_describe(gpu.driver, C.int(index), &name[0], C.int(len(name)-1), &major, &minor); status != 0 {
			return fmt.Errorf("the NVIDIA driver cannot describe the device: %w", gpu.failure(status))
		}
		gpu.name, gpu.capability = C.GoString(&name[0]), int(major*10+minor)
		return nil
	})
	return gpu, err
}

func (g *gpuInfo) openDriver() (devices int, err error) {
	major := library.PinnedCUDANeeds().Major
	install := fmt.Sprintf("install driver %d or newer (for CUDA %d); in a container, ask for a GPU with `docker run --gpus all` or the resource nvidia.com/gpu",
		firstDrivers[major], major)
	g.driver, err = openShared(driverLibrary)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, noGPU("no NVIDIA driver ("+driverLibrary+") was found", install)
	} else if err != nil {
		return 0, fmt.Errorf("the NVIDIA driver does not load: %w", err)
	}
	var version, count C.int
	switch status := C.driver_init(g.driver, &version, &count); {
	case status == cudaErrorStubLibrary:
		return 0, noGPU(driverLibrary+" is the CUDA toolkit's stub, not an NVIDIA driver", install)
	case status == cudaErrorNoDevice, status == 0 && count == 0:
		return 0, noGPU("the NVIDIA driver shows no device", "check nvidia-smi and CUDA_VISIBLE_DEVICES")
	case status != 0:
		return 0, fmt.Errorf("the NVIDIA driver does not start: %w; check nvidia-smi", g.failure(status))
	}
	g.driverVersion = int(version)
	return int(count), nil
}

// checkCUDANeeds names all that a CUDA build would lack on this machine.
func checkCUDANeeds(gpu gpuInfo, needs library.CUDANeeds) error {
	var lacks []string
	if gpu.driverVersion/1000 < needs.Major {
		lack := fmt.Sprintf("the NVIDIA driver runs CUDA up to %s", gpu.driverCUDA())
		if first, ok := firstDrivers[needs.Major]; ok {
			lack += fmt.Sprintf(" (install driver %d or newer)", first)
		}
		lacks = append(lacks, lack)
	}
	if needs.Major >= 13 && gpu.capability < 75 {
		lacks = append(lacks, fmt.Sprintf("the %s has compute capability %d.%d, below 7.5", gpu.name, gpu.capability/10, gpu.capability%10))
	}
	if missing := unloadable(needs.Runtime...); missing != "" {
		lacks = append(lacks, fmt.Sprintf("CUDA %d runtime libraries are missing (%s)", needs.Major, missing))
	}
	if missing := unloadable(needs.CuDNN); missing != "" {
		_, major, _ := strings.Cut(needs.CuDNN, ".so.")
		lacks = append(lacks, fmt.Sprintf("cuDNN %s is missing (%s)", major, missing))
	}
	if len(lacks) == 0 {
		return nil
	}
	return v2.Errorf(v2.Invalid, "this build of ONNX Runtime needs CUDA %d, but %s. Install what is missing where the dynamic loader finds it "+
		"(LD_LIBRARY_PATH), or name a build for another CUDA version with --ort-lib", needs.Major, strings.Join(lacks, "; "))
}

// unloadable lists the libraries that do not open. The others stay open, since
// the provider is about to need them.
func unloadable(names ...string) string {
	var missing []string
	for _, name := range names {
		err := keepSignalHandlers(func() error {
			_, err := openShared(name)
			return err
		})
		if errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, name)
		} else if err != nil {
			missing = append(missing, name+": "+err.Error())
		}
	}
	return strings.Join(missing, ", ")
}

// CheckBFloat16 refuses a GPU that has no bf16 arithmetic, where the provider
// would load the graph and fail in its first run.
func CheckBFloat16(device Device) error {
	gpu, err := probeGPU(device.Index)
	if err == nil && gpu.capability < bfloat16Capability {
		return v2.Errorf(v2.Invalid, "dtype bf16 needs compute capability 8.0, and the %s has %d.%d; use --dtype fp16",
			gpu.name, gpu.capability/10, gpu.capability%10)
	}
	return err
}

const bfloat16Capability = 80

// LacksBFloat16 is true only for a GPU that is here and too old. A model may be
// prepared for one that is not here.
func LacksBFloat16(name string) bool {
	device, _, _ := parseDevice(name)
	gpu, err := probeGPU(device.Index)
	return err == nil && gpu.capability < bfloat16Capability
}

// DeviceMemory is a CUDA device's memory in bytes. What other processes hold is
// not free.
func DeviceMemory(device Device) (free, total int64, err error) {
	if !device.CUDA {
		return 0, 0, errors.New("the CPU has no device memory")
	}
	gpu, err := probeGPU(device.Index)
	if err != nil {
		return 0, 0, fmt.Errorf("memory of %s: %w", device, err)
	}
	var cFree, cTotal C.size_t
	err = keepSignalHandlers(func() error {
		if status := C.driver_memory(gpu.driver, C.int(device.Index), &cFree, &cTotal); status != 0 {
			return fmt.Errorf("memory of %s: %w", device, gpu.failure(status))
		}
		return nil
	})
	return int64(cFree), int64(cTotal), err
}

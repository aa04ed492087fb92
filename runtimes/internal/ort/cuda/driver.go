// Package cuda calls NVIDIA's driver and runtime, and attaches ONNX Runtime's provider.
package cuda

/*
#cgo linux LDFLAGS: -ldl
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
	"strconv"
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

// Device is the number of a GPU.
type Device int

func (d Device) String() string { return "cuda:" + strconv.Itoa(int(d)) }

// NoGPUError means that the machine has no GPU to offer, which is no fault
// unless one was asked for.
type NoGPUError struct{ Reason, fix string }

func (e NoGPUError) Error() string { return e.Reason + ": " + e.fix }

func noGPU(reason, fix string) error {
	return v2.Errorf(v2.Invalid, "%w", NoGPUError{reason, fix})
}

// GPU is what the driver says of a device.
type GPU struct {
	driver unsafe.Pointer
	// driverVersion is 13020 for CUDA 13.2.
	driverVersion int
	Name          string
	// Capability is the compute capability: 75 is 7.5.
	Capability int
}

// DriverCUDA is the newest CUDA that the driver runs.
func (g GPU) DriverCUDA() string {
	return fmt.Sprintf("%d.%d", g.driverVersion/1000, g.driverVersion%1000/10)
}

func (g GPU) failure(status C.int) error {
	return fmt.Errorf("%s (%d)", C.GoString(C.driver_error_name(g.driver, status)), int(status))
}

// Probe asks the driver about the device. It needs no other CUDA library.
func (d Device) Probe() (gpu GPU, err error) {
	if runtime.GOOS != "linux" {
		return gpu, noGPU("CUDA needs Linux", "use --device cpu")
	}
	err = KeepSignalHandlers(func() error {
		devices, err := gpu.openDriver()
		if err != nil {
			return err
		}
		if int(d) >= devices {
			return v2.Errorf(v2.Invalid, "there is no such device: the NVIDIA driver shows %d, numbered from cuda:0 (see CUDA_VISIBLE_DEVICES)", devices)
		}
		var name [256]C.char
		var major, minor C.int
		if status := C.driver_describe(gpu.driver, C.int(d), &name[0], C.int(len(name)-1), &major, &minor); status != 0 {
			return fmt.Errorf("the NVIDIA driver cannot describe the device: %w", gpu.failure(status))
		}
		gpu.Name, gpu.Capability = C.GoString(&name[0]), int(major*10+minor)
		return nil
	})
	return gpu, err
}

func (g *GPU) openDriver() (devices int, err error) {
	major := library.PinnedCUDANeeds().Major
	install := fmt.Sprintf("install driver %d or newer (for CUDA %d); in a container, ask for a GPU with `docker run --gpus all` or the resource nvidia.com/gpu",
		firstDrivers[major], major)
	g.driver, err = library.OpenShared(driverLibrary)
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

// Check names all that a CUDA build would lack on this machine.
func (g GPU) Check(needs library.CUDANeeds) error {
	if !needs.Code.RunsOn(g.Capability) {
		return v2.Errorf(v2.Invalid, "this build of ONNX Runtime has no code for the %s, whose compute capability is %d.%d; it was compiled for %s. "+
			"Name a build for this GPU with --ort-lib (one made with CMAKE_CUDA_ARCHITECTURES=%d), or use --device cpu",
			g.Name, g.Capability/10, g.Capability%10, needs.Code, g.Capability)
	}
	var lacks []string
	if g.driverVersion/1000 < needs.Major {
		lack := fmt.Sprintf("the NVIDIA driver runs CUDA up to %s", g.DriverCUDA())
		if first, ok := firstDrivers[needs.Major]; ok {
			lack += fmt.Sprintf(" (install driver %d or newer)", first)
		}
		lacks = append(lacks, lack)
	}
	if needs.Major >= 13 && g.Capability < 75 {
		lacks = append(lacks, fmt.Sprintf("the %s has compute capability %d.%d, below 7.5", g.Name, g.Capability/10, g.Capability%10))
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
		err := KeepSignalHandlers(func() error {
			_, err := library.OpenShared(name)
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

// Memory is the device's, in bytes. What other processes hold is not free.
func (d Device) Memory() (free, total int64, err error) {
	var cFree, cTotal C.size_t
	gpu, err := d.Probe()
	if err == nil {
		err = KeepSignalHandlers(func() error {
			if status := C.driver_memory(gpu.driver, C.int(d), &cFree, &cTotal); status != 0 {
				return gpu.failure(status)
			}
			return nil
		})
	}
	if err != nil {
		return 0, 0, fmt.Errorf("memory of %s: %w", d, err)
	}
	return int64(cFree), int64(cTotal), nil
}

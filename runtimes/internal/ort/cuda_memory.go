package ort

/*
#include <dlfcn.h>
#include <stddef.h>

// The provider has no strided copy and no fill, so memory goes through the CUDA
// runtime that it has loaded. The current device and the last error belong to
// the thread, so callers lock theirs.
typedef struct {
	int (*set_device)(int);
	int (*take_last_error)(void);
	const char *(*describe)(int);
	int (*allocate)(void **, size_t), (*allocate_pinned)(void **, size_t);
	int (*free)(void *), (*free_pinned)(void *);
	int (*fill)(void *, int, size_t, void *);
	int (*copy)(void *, size_t, const void *, size_t, size_t, size_t, int, void *);
	int (*wait)(void *);
} cuda_runtime;

static cuda_runtime cuda;

static int cuda_find(void *library) {
	return (cuda.set_device = dlsym(library, "cudaSetDevice")) && (cuda.take_last_error = dlsym(library, "cudaGetLastError")) &&
		(cuda.describe = dlsym(library, "cudaGetErrorString")) && (cuda.wait = dlsym(library, "cudaStreamSynchronize")) &&
		(cuda.allocate = dlsym(library, "cudaMalloc")) && (cuda.allocate_pinned = dlsym(library, "cudaMallocHost")) &&
		(cuda.free = dlsym(library, "cudaFree")) && (cuda.free_pinned = dlsym(library, "cudaFreeHost")) &&
		(cuda.fill = dlsym(library, "cudaMemsetAsync")) && (cuda.copy = dlsym(library, "cudaMemcpy2DAsync"));
}

// An error that stayed behind would fail the next kernel that the provider
// launches from this thread.
static const char *cuda_consume(int status) {
	cuda.take_last_error();
	return cuda.describe(status);
}

static int cuda_set_device(int index) { return cuda.set_device(index); }
static int cuda_allocate(void **memory, size_t bytes, _Bool pinned) { return (pinned ? cuda.allocate_pinned : cuda.allocate)(memory, bytes); }
static int cuda_free(void *memory, _Bool pinned) { return (pinned ? cuda.free_pinned : cuda.free)(memory); }
static int cuda_clear(void *memory, size_t bytes) { return cuda.fill(memory, 0, bytes, NULL); }
static int cuda_wait(void) { return cuda.wait(NULL); }

static int cuda_copy(void *to, size_t to_pitch, void *from, size_t from_pitch, size_t width, size_t rows) {
	enum { by_address = 4 };
	return cuda.copy(to, to_pitch, from, from_pitch, width, rows, by_address, NULL);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
)

// findCUDARuntime must follow the loading of a CUDA build.
var findCUDARuntime = sync.OnceValue(func() error {
	needs, err := library.ReadCUDANeeds(process.libraryPath)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("libcudart.so.%d", needs.Major)
	libraryPath, err := openShared(name)
	if err != nil {
		return fmt.Errorf("the CUDA provider must link a shared CUDA runtime: %w", err)
	}
	if C.cuda_find(libraryPath) == 0 {
		return fmt.Errorf("%s lacks the CUDA runtime's memory functions", name)
	}
	return nil
})

// onDevice runs work on a thread whose current device is this one. A goroutine
// moves between threads, and a fresh thread would take memory on cuda:0.
func onDevice(device Device, work func() error) error {
	if !device.CUDA {
		return work()
	}
	if err := findCUDARuntime(); err != nil {
		return err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cudaError(C.cuda_set_device(C.int(device.Index))); err != nil {
		return fmt.Errorf("%s: %w", device, err)
	}
	return work()
}

func cudaError(status C.int) error {
	if status == 0 {
		return nil
	}
	return errors.New(C.GoString(C.cuda_consume(status)))
}

// cudaMemory is a device's own memory, or host memory that is pinned for it.
type cudaMemory struct {
	device Device
	pinned bool
}

func (m cudaMemory) reserve(bytes int) (memory unsafe.Pointer, err error) {
	err = onDevice(m.device, func() error { return cudaError(C.cuda_allocate(&memory, C.size_t(bytes), C._Bool(m.pinned))) })
	return memory, err
}

func (m cudaMemory) free(memory unsafe.Pointer) {
	// It fails only on a device that is lost, which the next run reports.
	_ = onDevice(m.device, func() error { return cudaError(C.cuda_free(memory, C._Bool(m.pinned))) })
}

func (cudaMemory) close() error { return nil }

// writeOnDevice queues every block and waits once. The provider's streams do
// not wait for ours, nor ours for theirs, but a run returns only when it is done.
func writeOnDevice(device Device, blocks []Block) error {
	return onDevice(device, func() error {
		var status C.int
		for i := 0; i < len(blocks) && status == 0; i++ {
			if b := blocks[i]; b.From.Buffer == nil {
				status = C.cuda_clear(b.To.address(), C.size_t(b.Width))
			} else {
				status = C.cuda_copy(b.To.address(), C.size_t(b.To.Pitch), b.From.address(), C.size_t(b.From.Pitch), C.size_t(b.Width), C.size_t(b.Rows))
			}
		}
		return errors.Join(cudaError(status), cudaError(C.cuda_wait()))
	})
}

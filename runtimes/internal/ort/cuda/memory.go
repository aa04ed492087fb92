package cuda

/*
#include <dlfcn.h>
#include <stddef.h>

// The provider cannot queue copies of parts of tensors, so memory goes through the CUDA
// runtime that it has loaded. The current device and the last error belong to
// the thread, so callers lock theirs.
typedef struct {
	int (*set_device)(int);
	int (*take_last_error)(void);
	const char *(*describe)(int);
	int (*allocate)(void **, size_t), (*allocate_pinned)(void **, size_t);
	int (*free)(void *), (*free_pinned)(void *);
	int (*copy)(void *, const void *, size_t, int, void *);
	int (*wait)(void *);
} cuda_runtime;

static cuda_runtime cuda;

static int cuda_find(void *library) {
	return (cuda.set_device = dlsym(library, "cudaSetDevice")) && (cuda.take_last_error = dlsym(library, "cudaGetLastError")) &&
		(cuda.describe = dlsym(library, "cudaGetErrorString")) && (cuda.wait = dlsym(library, "cudaStreamSynchronize")) &&
		(cuda.allocate = dlsym(library, "cudaMalloc")) && (cuda.allocate_pinned = dlsym(library, "cudaMallocHost")) &&
		(cuda.free = dlsym(library, "cudaFree")) && (cuda.free_pinned = dlsym(library, "cudaFreeHost")) &&
		(cuda.copy = dlsym(library, "cudaMemcpyAsync"));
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
static int cuda_wait(void) { return cuda.wait(NULL); }

static int cuda_copy(void *to, void *from, size_t bytes) {
	enum { by_address = 4 };
	return cuda.copy(to, from, bytes, by_address, NULL);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
)

var hasRuntime atomic.Bool

// findRuntime must follow the loading of a CUDA build. Calls must not overlap.
func findRuntime(libraryPath string) error {
	if hasRuntime.Load() {
		return nil
	}
	needs, err := library.ReadCUDANeeds(libraryPath)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("libcudart.so.%d", needs.Major)
	shared, err := library.OpenShared(name)
	if err != nil {
		return fmt.Errorf("the CUDA provider must link a shared CUDA runtime: %w", err)
	}
	if C.cuda_find(shared) == 0 {
		return fmt.Errorf("%s lacks the CUDA runtime's memory functions", name)
	}
	hasRuntime.Store(true)
	return nil
}

// Do runs work on a thread whose current device is this one. A goroutine
// moves between threads, and a fresh thread would take memory on cuda:0.
func (d Device) Do(work func() error) error {
	if !hasRuntime.Load() {
		return fmt.Errorf("%s has not been started", d)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := runtimeError(C.cuda_set_device(C.int(d))); err != nil {
		return fmt.Errorf("%s: %w", d, err)
	}
	return work()
}

func runtimeError(status C.int) error {
	if status == 0 {
		return nil
	}
	return errors.New(C.GoString(C.cuda_consume(status)))
}

// Memory is a device's own memory, or host memory that is pinned for it.
type Memory struct {
	Device Device
	Pinned bool
}

// Reserve allocates a block.
func (m Memory) Reserve(bytes int) (block unsafe.Pointer, err error) {
	err = m.Device.Do(func() error { return runtimeError(C.cuda_allocate(&block, C.size_t(bytes), C._Bool(m.Pinned))) })
	return block, err
}

// Free fails only on a device that is lost, which the next run reports.
func (m Memory) Free(block unsafe.Pointer, _ int) {
	_ = m.Device.Do(func() error { return runtimeError(C.cuda_free(block, C._Bool(m.Pinned))) })
}

// Copy queues a copy. Call it under [Device.Do].
func Copy(to, from unsafe.Pointer, bytes int) error {
	return runtimeError(C.cuda_copy(to, from, C.size_t(bytes)))
}

// Wait returns once the queued copies are done.
func Wait() error { return runtimeError(C.cuda_wait()) }

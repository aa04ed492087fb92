package cuda

/*
#include <dlfcn.h>

#include "runtime.h"

cuda_runtime ortserve_cuda;

static int cuda_find(void *library) {
#define FIND(member, name) (ortserve_cuda.member = dlsym(library, name))
	return FIND(set_device, "cudaSetDevice") && FIND(take_last_error, "cudaGetLastError") && FIND(describe, "cudaGetErrorString") &&
		FIND(allocate, "cudaMalloc") && FIND(allocate_pinned, "cudaMallocHost") && FIND(free, "cudaFree") && FIND(free_pinned, "cudaFreeHost") &&
		FIND(create_stream, "cudaStreamCreateWithFlags") && FIND(destroy_stream, "cudaStreamDestroy") &&
		FIND(copy, "cudaMemcpyAsync") && FIND(wait, "cudaStreamSynchronize") &&
		FIND(begin_capture, "cudaStreamBeginCapture") && FIND(end_capture, "cudaStreamEndCapture") && FIND(destroy_graph, "cudaGraphDestroy") &&
		FIND(instantiate, "cudaGraphInstantiateWithFlags") && FIND(launch, "cudaGraphLaunch") && FIND(destroy_runnable, "cudaGraphExecDestroy");
}

// An error that stayed behind would fail the next kernel that the provider
// launches from this thread.
static const char *cuda_consume(int status) {
	ortserve_cuda.take_last_error();
	return ortserve_cuda.describe(status);
}

static int cuda_set_device(int index) { return ortserve_cuda.set_device(index); }
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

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
		return fmt.Errorf("%s lacks some of the CUDA runtime's functions", name)
	}
	hasRuntime.Store(true)
	return nil
}

// callers has a place for each thread that is using CUDA. While one captures a graph, another
// that waits for the device, as each new session does, fails and spoils the capture.
var callers = semaphore.NewWeighted(everyPlace)

const everyPlace = 1 << 30

// ErrBusy says that other threads went on using CUDA.
var ErrBusy = errors.New("other models are using CUDA")

// Do runs work on a thread whose current device is this one. A goroutine
// moves between threads, and a fresh thread would take memory on cuda:0.
// Every use of the CUDA runtime, the provider's too, must be within it.
func (d Device) Do(work func() error) error {
	_ = callers.Acquire(context.Background(), 1) // Only a context can fail it.
	defer callers.Release(1)
	return d.onThread(work)
}

// loads counts the calls of DoLoad in progress.
var loads atomic.Int32

// DoLoad is [Device.Do] for work that is too long for anyone to wait behind.
func (d Device) DoLoad(work func() error) error {
	loads.Add(1)
	defer loads.Add(-1)
	return d.Do(work)
}

// DoAlone is [Device.Do] while no other thread uses CUDA, on any device. New
// callers wait behind it, so it gives [ErrBusy] rather than outlast its patience.
func (d Device) DoAlone(patience time.Duration, work func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if loads.Load() > 0 || callers.Acquire(ctx, everyPlace) != nil {
		return ErrBusy
	}
	defer callers.Release(everyPlace)
	return d.onThread(work)
}

func (d Device) onThread(work func() error) error {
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

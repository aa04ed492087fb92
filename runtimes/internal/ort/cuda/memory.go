package cuda

/*
#include "runtime.h"

static int cuda_allocate(void **memory, size_t bytes, _Bool pinned) {
	return (pinned ? ortserve_cuda.allocate_pinned : ortserve_cuda.allocate)(memory, bytes);
}

static int cuda_free(void *memory, _Bool pinned) { return (pinned ? ortserve_cuda.free_pinned : ortserve_cuda.free)(memory); }
*/
import "C"

import "unsafe"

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

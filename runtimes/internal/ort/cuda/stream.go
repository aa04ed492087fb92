package cuda

/*
#include "runtime.h"

static int cuda_create_stream(uintptr_t *stream) {
	// Otherwise it would wait for the default stream, whose every use would spoil a capture.
	enum { non_blocking = 1 };
	return ortserve_cuda.create_stream(stream, non_blocking);
}

static int cuda_destroy_stream(uintptr_t stream) { return ortserve_cuda.destroy_stream(stream); }
static int cuda_wait(uintptr_t stream) { return ortserve_cuda.wait(stream); }

static int cuda_copy(void *to, void *from, size_t bytes, uintptr_t stream) {
	enum { by_address = 4 };
	return ortserve_cuda.copy(to, from, bytes, by_address, stream);
}
*/
import "C"

import "unsafe"

// Stream is a queue of a device's work. The zero Stream is CUDA's default one.
// All of its functions are called under [Device.Do].
type Stream uintptr

// NewStream makes one on the current device.
func NewStream() (Stream, error) {
	var stream C.uintptr_t
	err := runtimeError(C.cuda_create_stream(&stream))
	return Stream(stream), err
}

// Copy queues a copy.
func (s Stream) Copy(to, from unsafe.Pointer, bytes int) error {
	return runtimeError(C.cuda_copy(to, from, C.size_t(bytes), C.uintptr_t(s)))
}

// Wait returns once the queued work is done.
func (s Stream) Wait() error { return runtimeError(C.cuda_wait(C.uintptr_t(s))) }

// Close frees a stream from [NewStream].
func (s Stream) Close() error { return runtimeError(C.cuda_destroy_stream(C.uintptr_t(s))) }

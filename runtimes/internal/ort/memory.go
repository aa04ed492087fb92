package ort

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/dustin/go-humanize"
	binding "github.com/yalue/onnxruntime_go"
	"golang.org/x/sys/unix"

	"github.com/ortserve/ortserve/runtimes/internal/ort/cuda"
)

// Allocator owns memory on one device, outside the Go heap. One goroutine uses it at a time.
type Allocator struct {
	device Device
	source memorySource
	// info tells ONNX Runtime where the memory is.
	info *binding.MemoryInfo
}

type memorySource interface {
	Reserve(bytes int) (unsafe.Pointer, error)
	Free(unsafe.Pointer)
}

// NewAllocator makes an allocator for a device.
func NewAllocator(device Device) (*Allocator, error) {
	return newAllocator(device, device)
}

// NewHostAllocator makes one for host memory that a device reads and writes.
// For CUDA it is pinned, so that a transfer needs no second copy on the way.
func NewHostAllocator(device Device) (*Allocator, error) {
	return newAllocator(Device{}, device)
}

func newAllocator(place, user Device) (_ *Allocator, err error) {
	a, name := &Allocator{device: place, source: cHeap{}}, "Cpu"
	if place.CUDA {
		name = "Cuda"
	}
	if user.CUDA {
		a.source = cuda.Memory{Device: user.gpu(), Pinned: !place.CUDA}
	}
	if a.info, err = binding.NewMemoryInfo(name, binding.AllocatorTypeDevice, place.Index, binding.MemTypeDefault); err != nil {
		return nil, fmt.Errorf("allocator for %s: %w", place, err)
	}
	return a, nil
}

func (h cHeap) Reserve(bytes int) (unsafe.Pointer, error) {
	if block := h.Allocate(int64(bytes)); block != nil {
		return block, nil
	}
	return nil, errors.New("out of memory")
}

// Close frees the allocator, after every one of its buffers.
func (a *Allocator) Close() error { return a.info.Destroy() }

// Buffer is a block of an Allocator's memory.
type Buffer struct {
	allocator *Allocator
	memory    unsafe.Pointer
	size      int
}

// Allocate returns a buffer whose content is undefined.
func (a *Allocator) Allocate(bytes int) (*Buffer, error) {
	memory, err := a.source.Reserve(max(bytes, 1))
	if err != nil {
		return nil, fmt.Errorf("cannot allocate %s on %s: %w", humanize.IBytes(uint64(bytes)), a.device, err)
	}
	return &Buffer{allocator: a, memory: memory, size: bytes}, nil
}

// Size is the buffer's length in bytes. A nil buffer has none.
func (b *Buffer) Size() int {
	if b == nil {
		return 0
	}
	return b.size
}

// Free releases the buffer, which may be nil.
func (b *Buffer) Free() {
	if b != nil && b.memory != nil {
		b.allocator.source.Free(b.memory)
		b.memory, b.size = nil, 0
	}
}

// Discard hands the whole pages of a range back to the system, which leaves
// their content undefined. The buffer must be the CPU's own, and not pinned.
func (b *Buffer) Discard(start, end int) {
	page := os.Getpagesize()
	start += int(-(uintptr(b.memory) + uintptr(start)) % uintptr(page))
	if whole := (end - start) / page * page; whole > 0 {
		_ = unix.Madvise(Elements[byte](b)[start:][:whole], unix.MADV_DONTNEED) // It is only advice.
	}
}

// Elements gives Go access to a buffer on the CPU, until it is freed.
func Elements[T byte | int32 | int64 | float32](b *Buffer) []T {
	if b.allocator.device.CUDA {
		panic("ort: the host cannot address device memory")
	}
	return unsafe.Slice((*T)(b.memory), b.size/int(unsafe.Sizeof(*new(T))))
}

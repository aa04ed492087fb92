package ort

import (
	"fmt"
	"unsafe"

	"github.com/dustin/go-humanize"
	binding "github.com/yalue/onnxruntime_go"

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
	Free(memory unsafe.Pointer, bytes int)
}

// remapper is a source that can resize its memory without copying it.
type remapper interface {
	Remap(memory unsafe.Pointer, bytes, newBytes int) (unsafe.Pointer, error)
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
	a, name := &Allocator{device: place, source: pages{}}, "Cpu"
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

// Close frees the allocator, after every one of its buffers.
func (a *Allocator) Close() error { return a.info.Destroy() }

// Buffer is a block of an Allocator's memory.
type Buffer struct {
	allocator *Allocator
	memory    unsafe.Pointer
	size      int
}

// Allocate returns a buffer of at least one byte, whose content is undefined.
// On the CPU its pages cost nothing until they are touched.
func (a *Allocator) Allocate(bytes int) (*Buffer, error) {
	memory, err := a.source.Reserve(bytes)
	if err != nil {
		return nil, a.refusal(bytes, err)
	}
	return &Buffer{allocator: a, memory: memory, size: bytes}, nil
}

func (a *Allocator) refusal(bytes int, cause error) error {
	return a.device.explain(fmt.Errorf("cannot allocate %s on %s: %w", humanize.IBytes(uint64(bytes)), a.device, cause), toHold)
}

// Resize keeps the bytes that remain, perhaps at another address. After an error
// the buffer is as it was.
func (b *Buffer) Resize(bytes int) error {
	if source, remaps := b.allocator.source.(remapper); remaps {
		memory, err := source.Remap(b.memory, b.size, bytes)
		if err != nil {
			return b.allocator.refusal(bytes, err)
		}
		b.memory, b.size = memory, bytes
		return nil
	}
	spare, err := b.allocator.Allocate(bytes)
	if err != nil {
		return err
	}
	defer spare.Free()
	if err := b.allocator.Copy(Copy{To: Place{Buffer: spare}, From: Place{Buffer: b}, Bytes: min(bytes, b.size)}); err != nil {
		return err
	}
	*b, *spare = *spare, *b
	return nil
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
		b.allocator.source.Free(b.memory, b.size)
		b.memory, b.size = nil, 0
	}
}

// Elements gives Go access to a buffer on the CPU, until it is freed.
func Elements[T byte | int32 | int64 | float32](b *Buffer) []T {
	if b.allocator.device.CUDA {
		panic("ort: the host cannot address device memory")
	}
	return unsafe.Slice((*T)(b.memory), b.size/int(unsafe.Sizeof(*new(T))))
}

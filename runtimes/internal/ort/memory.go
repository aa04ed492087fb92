package ort

// #cgo CFLAGS: -fexceptions
// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"github.com/dustin/go-humanize"
	binding "github.com/yalue/onnxruntime_go"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/ort/cuda"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// Allocator owns memory on one device, outside the Go heap. The CPU and CUDA
// go through the same calls, so tests on the one cover the other's logic. One
// goroutine uses it at a time.
type Allocator struct {
	device Device
	source memorySource
	// info tells ONNX Runtime where the memory is.
	info *binding.MemoryInfo
}

type memorySource interface {
	Reserve(bytes int) (unsafe.Pointer, error)
	Free(unsafe.Pointer)
	Close() error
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
	a, name := &Allocator{device: place, source: cuda.Memory{Device: user.gpu(), Pinned: !place.CUDA}}, "Cpu"
	if place.CUDA {
		name = "Cuda"
	}
	if a.info, err = binding.NewMemoryInfo(name, binding.AllocatorTypeDevice, place.Index, binding.MemTypeDefault); err != nil {
		return nil, fmt.Errorf("allocator for %s: %w", place, err)
	}
	if !user.CUDA {
		if a.source, err = newCPUMemory(a.info); err != nil {
			return nil, errors.Join(fmt.Errorf("allocator for %s: %w", place, err), a.info.Destroy())
		}
	}
	return a, nil
}

// cpuMemory is ONNX Runtime's own allocator, which only a session hands out.
type cpuMemory struct {
	session *Session
	native  *binding.Allocator
}

func newCPUMemory(info *binding.MemoryInfo) (m cpuMemory, err error) {
	identity, err := identityGraph()
	if err != nil {
		return m, err
	}
	if m.session, err = OpenBytes(identity, SessionOptions{}); err != nil {
		return m, err
	}
	if m.native, err = m.session.native.CreateAllocator(info); err != nil {
		return m, errors.Join(err, m.session.Close())
	}
	return m, nil
}

func (m cpuMemory) Reserve(bytes int) (memory unsafe.Pointer, err error) {
	handles, err := sharedRunHandles()
	if err != nil {
		return nil, err
	}
	err = statusError(C.shim_reserve(handles.api, handleOf(unsafe.Pointer(m.native)), C.size_t(bytes), &memory))
	return memory, err
}

func (m cpuMemory) Free(memory unsafe.Pointer) {
	C.shim_free(handleOf(unsafe.Pointer(m.native)), memory)
}

func (m cpuMemory) Close() error { return errors.Join(m.native.Destroy(), m.session.Close()) }

func identityGraph() ([]byte, error) {
	bytes := &onnxpb.Type{Value: &onnxpb.Type_TensorType{
		TensorType: &onnxpb.Type_Tensor{ElemType: new(int32(onnxpb.DataType_UINT8))},
	}}
	return proto.Marshal(&onnxpb.Model{
		IrVersion:   new(int64(10)),
		OpsetImport: []*onnxpb.OperatorSet{{Version: new(int64(21))}},
		Graph: &onnxpb.Graph{
			Name:   new("copy"),
			Input:  []*onnxpb.ValueInfo{{Name: new("from"), Type: bytes}},
			Output: []*onnxpb.ValueInfo{{Name: new("to"), Type: bytes}},
			Node:   []*onnxpb.Node{{OpType: new("Identity"), Input: []string{"from"}, Output: []string{"to"}}},
		},
	})
}

// Close frees the allocator, after every one of its buffers.
func (a *Allocator) Close() error { return errors.Join(a.source.Close(), a.info.Destroy()) }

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

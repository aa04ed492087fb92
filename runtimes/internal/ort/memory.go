package ort

// #cgo CFLAGS: -fexceptions
// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/dustin/go-humanize"
	binding "github.com/yalue/onnxruntime_go"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/onnxpb"
)

// Allocator owns memory on one device, outside the Go heap. The CPU and CUDA
// go through the same calls, so tests on the one cover the other's logic. One
// goroutine uses it at a time.
type Allocator struct {
	device Device
	native *binding.Allocator
	handle unsafe.Pointer
	info   unsafe.Pointer
	// copier runs an Identity graph: a copy that works between any devices.
	copier  *Session
	copying *Binding
}

// NewAllocator makes an allocator for a device.
func NewAllocator(device Device) (_ *Allocator, err error) {
	a := &Allocator{device: device}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("allocator for %s: %w", device, err), a.Close())
		}
	}()
	identity, err := identityGraph()
	if err != nil {
		return nil, err
	}
	if a.copier, err = OpenBytes(identity, SessionOptions{Device: device, Threads: 1}); err != nil {
		return nil, err
	}
	if a.copying, err = a.copier.NewBinding(); err != nil {
		return nil, err
	}
	name := "Cpu"
	if device.CUDA {
		name = "Cuda"
	}
	info, err := binding.NewMemoryInfo(name, binding.AllocatorTypeDevice, device.Index, binding.MemTypeDefault)
	if err != nil {
		return nil, err
	}
	defer info.Destroy() //nolint:errcheck // It cannot fail.
	if a.native, err = a.copier.native.CreateAllocator(info); err != nil {
		return nil, err
	}
	a.handle = handleOf(unsafe.Pointer(a.native))
	a.info = C.shim_memory_info(a.handle)
	return a, nil
}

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

// Copy copies bytes between buffers, each the allocator's own or the host's.
func (a *Allocator) Copy(to *Buffer, toOffset int, from *Buffer, fromOffset, bytes int) error {
	if a.device.CUDA {
		return a.copyByGraph(to, toOffset, from, fromOffset, bytes)
	}
	copy(Elements[byte](to)[toOffset:][:bytes], Elements[byte](from)[fromOffset:][:bytes])
	return nil
}

func (a *Allocator) copyByGraph(to *Buffer, toOffset int, from *Buffer, fromOffset, bytes int) error {
	shape := []int64{int64(bytes)}
	if err := a.copying.Input("from", Region{from, fromOffset, onnxpb.DataType_UINT8, shape}); err != nil {
		return err
	}
	if err := a.copying.Output("to", Region{to, toOffset, onnxpb.DataType_UINT8, shape}); err != nil {
		return err
	}
	return a.copying.Run()
}

// Close frees the allocator, after every one of its buffers.
func (a *Allocator) Close() error {
	var errs []error
	if a.native != nil {
		errs = append(errs, a.native.Destroy())
	}
	if a.copying != nil {
		errs = append(errs, a.copying.Close())
	}
	if a.copier != nil {
		errs = append(errs, a.copier.Close())
	}
	return errors.Join(errs...)
}

// Buffer is a block of an Allocator's memory.
type Buffer struct {
	allocator *Allocator
	memory    unsafe.Pointer
	size      int
}

// Allocate returns a buffer whose content is undefined.
func (a *Allocator) Allocate(bytes int) (*Buffer, error) {
	handles, err := sharedRunHandles()
	if err != nil {
		return nil, err
	}
	var memory unsafe.Pointer
	if err := statusError(C.shim_reserve(handles.api, a.handle, C.size_t(max(bytes, 1)), &memory)); err != nil {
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
		C.shim_free(b.allocator.handle, b.memory)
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

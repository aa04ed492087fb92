package ort

// #include "shim.h"
import "C"

import (
	"fmt"
	"unsafe"

	binding "github.com/yalue/onnxruntime_go"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// View is a tensor over part of a Buffer, which must outlive it.
type View struct {
	// Value is nil: the binding calls only GetInternals on a bound value.
	binding.Value
	handle unsafe.Pointer
}

// View makes a tensor of the bytes from offset on.
func (b *Buffer) View(offset int, element onnxpb.DataType, shape ...int64) (*View, error) {
	bytes := element.Size()
	for _, dim := range shape {
		bytes *= int(dim)
	}
	if offset < 0 || bytes < 0 || offset+bytes > b.size {
		return nil, fmt.Errorf("a %v view of shape %v at byte %d overruns its %d-byte buffer", element, shape, offset, b.size)
	}
	var handle unsafe.Pointer
	status := C.CreateOrtTensorWithShape(unsafe.Add(b.memory, offset), C.size_t(bytes),
		(*C.int64_t)(unsafe.SliceData(shape)), C.int64_t(len(shape)), handleOf(unsafe.Pointer(b.allocator.info)), C.int(element), &handle)
	if err := statusError(status); err != nil {
		return nil, err
	}
	return &View{handle: handle}, nil
}

// GetInternals lets the binding take the view for one of its own values.
func (v *View) GetInternals() *binding.ValueInternalData {
	return (*binding.ValueInternalData)(unsafe.Pointer(&v.handle))
}

// Close frees the view, not its memory. A Binding keeps its own reference.
func (v *View) Close() { C.ReleaseOrtValue(v.handle) }

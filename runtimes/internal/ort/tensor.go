package ort

// #include "shim.h"
import "C"

import (
	"fmt"
	"unsafe"

	binding "github.com/yalue/onnxruntime_go"

	"github.com/ortserve/ortserve/runtimes/internal/onnxpb"
)

// View is a tensor over part of a Buffer, which must outlive it.
type View struct {
	// Value is nil: the binding calls only GetInternals on a bound value.
	binding.Value
	handle unsafe.Pointer
}

// View makes a tensor of the bytes from offset on.
func (b *Buffer) View(offset int, element onnxpb.DataType, shape ...int64) (*View, error) {
	bytes := ElementSize(element)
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

// ElementSize is the width in bytes of a fixed-width type, or else 0.
func ElementSize(element onnxpb.DataType) int {
	switch element {
	case onnxpb.DataType_BOOL, onnxpb.DataType_UINT8, onnxpb.DataType_INT8:
		return 1
	case onnxpb.DataType_FLOAT16, onnxpb.DataType_BFLOAT16, onnxpb.DataType_UINT16, onnxpb.DataType_INT16:
		return 2
	case onnxpb.DataType_FLOAT, onnxpb.DataType_INT32, onnxpb.DataType_UINT32:
		return 4
	case onnxpb.DataType_DOUBLE, onnxpb.DataType_INT64, onnxpb.DataType_UINT64:
		return 8
	default:
		return 0
	}
}

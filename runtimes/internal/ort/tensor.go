package ort

// #include "shim.h"
import "C"

import (
	"fmt"
	"unsafe"

	binding "github.com/yalue/onnxruntime_go"
)

// view is a tensor over a Region.
type view struct {
	// Value is nil: the binding calls only GetInternals on a bound value.
	binding.Value
	handle unsafe.Pointer
}

// GetInternals lets the binding take the view for one of its own values.
func (v *view) GetInternals() *binding.ValueInternalData {
	return (*binding.ValueInternalData)(unsafe.Pointer(&v.handle))
}

func bind(attach func(string, binding.Value) error, name string, r Region) error {
	bytes := r.Element.Size()
	for _, dim := range r.Shape {
		bytes *= int(dim)
	}
	if r.Offset < 0 || bytes < 0 || r.Offset+bytes > r.Buffer.size {
		return fmt.Errorf("bind %s: a %v view of shape %v at byte %d overruns its %d-byte buffer", name, r.Element, r.Shape, r.Offset, r.Buffer.size)
	}
	var handle unsafe.Pointer
	data, shape, info := unsafe.Add(r.Buffer.memory, r.Offset), (*C.int64_t)(unsafe.SliceData(r.Shape)), handleOf(unsafe.Pointer(r.Buffer.allocator.info))
	err := statusError(C.CreateOrtTensorWithShape(data, C.size_t(bytes), shape, C.int64_t(len(r.Shape)), info, C.int(r.Element), &handle))
	if err == nil {
		defer C.ReleaseOrtValue(handle) // The binding keeps its own reference.
		err = attach(name, &view{handle: handle})
	}
	if err != nil {
		return fmt.Errorf("bind %s: %w", name, err)
	}
	return nil
}

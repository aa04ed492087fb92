package ort

// #include "shim.h"
import "C"

import (
	"fmt"
	"slices"
	"unsafe"

	binding "github.com/yalue/onnxruntime_go"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// view is a tensor over a Region.
type view struct {
	// Value is nil: the binding calls only GetInternals on a bound value.
	binding.Value
	handle unsafe.Pointer
	// data is nil unless the view is bound.
	data    unsafe.Pointer
	element onnxpb.DataType
	shape   []int64
}

// GetInternals lets the binding take the view for one of its own values.
func (v *view) GetInternals() *binding.ValueInternalData {
	return (*binding.ValueInternalData)(unsafe.Pointer(&v.handle))
}

// bind does nothing for a name that is bound to that region already.
func (b *Binding) bind(attach func(string, binding.Value) error, name string, r Region) error {
	bytes := r.Element.Size()
	for _, dim := range r.Shape {
		bytes *= int(dim)
	}
	if r.Offset < 0 || bytes < 0 || r.Offset+bytes > r.Buffer.size {
		return fmt.Errorf("bind %s: a %v view of shape %v at byte %d overruns its %d-byte buffer", name, r.Element, r.Shape, r.Offset, r.Buffer.size)
	}
	v, data := b.views[name], unsafe.Add(r.Buffer.memory, r.Offset)
	if v == nil {
		v = new(view)
		b.views[name] = v
	}
	if v.data == data && v.element == r.Element && slices.Equal(v.shape, r.Shape) {
		return nil
	}
	v.data, v.element, v.shape = nil, r.Element, append(v.shape[:0], r.Shape...)
	var handle unsafe.Pointer
	shape, info := (*C.int64_t)(unsafe.SliceData(v.shape)), handleOf(unsafe.Pointer(r.Buffer.allocator.info))
	err := statusError(C.CreateOrtTensorWithShape(data, C.size_t(bytes), shape, C.int64_t(len(v.shape)), info, C.int(r.Element), &handle))
	if err == nil {
		defer C.ReleaseOrtValue(handle) // The binding keeps its own reference.
		v.handle = handle
		err = attach(name, v)
	}
	if err != nil {
		return fmt.Errorf("bind %s: %w", name, err)
	}
	v.data = data
	return nil
}

package ort

/*
#include <stddef.h>

#include "shim.h"

// The binding wraps none of these; they are called by their place in OrtApi.
enum { api_assignment = 407, api_provider_name = 408, api_nodes = 409, api_operator = 412 };
enum { api_input_count = 30, api_input_name = 36, api_default_allocator = 78, api_device_type = 225, api_input_memory = 380 };

static void *input_count(void **api, void *session, size_t *count) {
	return ((void *(*)(void *, size_t *))api[api_input_count])(session, count);
}

static void *input_memory(void **api, void *session, void **infos, size_t count) {
	return ((void *(*)(void *, void **, size_t))api[api_input_memory])(session, infos, count);
}

static int is_host_memory(void **api, void *info) {
	int type;
	((void (*)(void *, int *))api[api_device_type])(info, &type);
	return type == 0;
}

// The name is the caller's, to free with the allocator.
static void *input_name(void **api, void *session, size_t index, void **allocator, char **name) {
	void *status = ((void *(*)(void **))api[api_default_allocator])(allocator);
	return status ? status : ((void *(*)(void *, size_t, void *, char **))api[api_input_name])(session, index, *allocator, name);
}

static void *list_of(void **api, int function, void *owner, void ***items, size_t *count) {
	return ((void *(*)(void *, void ***, size_t *))api[function])(owner, items, count);
}

static void *text_of(void **api, int function, void *owner, const char **text) {
	return ((void *(*)(void *, const char **))api[function])(owner, text);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unsafe"

	v2 "github.com/ortserve/ortserve/v2"
)

// shapeOperators are those that the CUDA provider leaves to the CPU on purpose
// when they work on a shape, in the graphs that we build.
var shapeOperators = []string{"Concat", "Reshape", "Shape"}

// Placement counts, by operator, the nodes of a CUDA session that run on the CPU.
type Placement map[string]int

func (p Placement) String() string {
	var parts []string
	for _, operator := range slices.Sorted(maps.Keys(p)) {
		parts = append(parts, fmt.Sprintf("%s (%d)", operator, p[operator]))
	}
	return strings.Join(parts, ", ")
}

// Multiplies reports whether attention, a matrix product or a convolution is among them.
func (p Placement) Multiplies() bool {
	for operator := range p {
		for _, part := range []string{"Attention", "MatMul", "Gemm", "Conv", "Einsum", "LSTM", "GRU", "RNN", "MoE"} {
			if strings.Contains(operator, part) {
				return true
			}
		}
	}
	return false
}

// OnCPU asks ONNX Runtime where it placed a CUDA session's nodes.
func (s *Session) OnCPU() (Placement, error) {
	var errs []error
	list := func(function C.int, owner unsafe.Pointer) []unsafe.Pointer {
		var items *unsafe.Pointer
		var count C.size_t
		errs = append(errs, statusError(C.list_of(ortAPI, function, owner, &items, &count)))
		return unsafe.Slice(items, count)
	}
	text := func(function C.int, owner unsafe.Pointer) string {
		var text *C.char
		errs = append(errs, statusError(C.text_of(ortAPI, function, owner, &text)))
		return C.GoString(text)
	}
	placement := Placement{}
	for _, part := range list(C.api_assignment, s.handle()) {
		if text(C.api_provider_name, part) == "CPUExecutionProvider" {
			for _, node := range list(C.api_nodes, part) {
				placement[text(C.api_operator, node)]++
			}
		}
	}
	return placement, errors.Join(errs...)
}

// deviceInputs names the inputs that the session reads from a GPU's memory.
func (s *Session) deviceInputs() (map[string]bool, error) {
	var count C.size_t
	if err := statusError(C.input_count(ortAPI, s.handle(), &count)); err != nil {
		return nil, err
	}
	infos := make([]unsafe.Pointer, count)
	if err := statusError(C.input_memory(ortAPI, s.handle(), unsafe.SliceData(infos), count)); err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for i, info := range infos {
		var allocator unsafe.Pointer
		var name *C.char
		if err := statusError(C.input_name(ortAPI, s.handle(), C.size_t(i), &allocator, &name)); err != nil {
			return nil, err
		}
		names[C.GoString(name)] = info != nil && C.is_host_memory(ortAPI, info) == 0
		C.shim_free(allocator, unsafe.Pointer(name))
	}
	return names, nil
}

func (s *Session) refuseFallback() error {
	placement, err := s.OnCPU()
	maps.DeleteFunc(placement, func(operator string, _ int) bool { return slices.Contains(shapeOperators, operator) })
	if err != nil || len(placement) == 0 {
		return err
	}
	return v2.Errorf(v2.Invalid, "on %s these operators would run on the CPU, since this ONNX Runtime has no CUDA kernel for them in this dtype: %s; "+
		"use --dtype fp16 or --device cpu", s.options.Device, placement)
}

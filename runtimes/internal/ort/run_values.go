package ort

/*
#cgo linux LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#include "shim.h"

const char *GetVersion(void);
void *CreateOrtMemoryInfo(void **info);
void *CreateTensorAsOrtValue(int64_t *shape, int64_t rank, int element_type, void **value);
void *GetTensorTypeAndShape(void *value, void **info);
void *GetTensorElementType(void *info, int *element_type);
void *GetDimensionsCount(void *info, size_t *rank);
void *GetDimensions(void *info, int64_t *shape, size_t rank);
void ReleaseTensorTypeAndShapeInfo(void *info);
void *GetTensorMutableData(void *value, void **data);
void *GetStringTensorDataLength(void *value, size_t *bytes);
void *GetStringTensorContent(void *value, void *data, size_t bytes, size_t *offsets, size_t count);
void *GetValueType(void *value, int *kind);
void *GetValueCount(void *value, size_t *count);
void *GetValue(void *sequence, int index, void **value);

// The binding wraps neither of these two, and keeps OrtApi to itself. They are
// called by their place in that table, which only ever grows at its end.
enum { api_version = 24, api_has_value = 192, api_resize_string = 252 };

static void **find_api(void) {
  // The version string lies in the library, so it tells which file was loaded.
  Dl_info where;
  if (!GetVersion() || !dladdr(GetVersion(), &where)) return NULL;
  void *library = dlopen(where.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return NULL;
  void **(*get_base)(void) = (void **(*)(void))dlsym(library, "OrtGetApiBase");
  return get_base ? ((void **(*)(uint32_t))get_base()[0])(api_version) : NULL;
}

// fill_strings takes elements that each follow their length, so NUL bytes survive.
static void *fill_strings(void **api, void *value, const char *data, size_t count) {
  void *(*resize)(void *, size_t, size_t, char **) = api[api_resize_string];
  for (size_t i = 0; i < count; i++) {
    uint32_t length;
    memcpy(&length, data, sizeof length);
    char *element;
    void *status = resize(value, i, length, &element);
    if (status) return status;
    memcpy(element, data + sizeof length, length);
    data += sizeof length + length;
  }
  return NULL;
}

enum { kind_absent = 0, kind_tensor = 1, kind_sequence = 2, max_rank = 64 };

typedef struct {
  void *status;
  int kind, element_type;
  size_t rank;
  int64_t shape[max_rank];
  void *data;
} description;

// describe gathers in one crossing all that is needed to read a value.
static description describe(void **api, void *value) {
  description d = {0};
  void *(*has_value)(void *, int *) = api[api_has_value];
  int present = 0;
  if (!value || (d.status = has_value(value, &present)) || !present) return d;
  if ((d.status = GetValueType(value, &d.kind)) || d.kind != kind_tensor) return d;
  void *info;
  if ((d.status = GetTensorTypeAndShape(value, &info))) return d;
  d.status = GetTensorElementType(info, &d.element_type);
  if (!d.status) d.status = GetDimensionsCount(info, &d.rank);
  if (!d.status) d.status = GetDimensions(info, d.shape, max_rank);
  if (!d.status) d.status = GetTensorMutableData(value, &d.data);
  ReleaseTensorTypeAndShapeInfo(info);
  return d;
}
*/
import "C"

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	v2 "github.com/ortserve/ortserve/v2"
)

// These are set as the library loads, and last as long as the process.
var (
	ortAPI     *unsafe.Pointer
	hostMemory unsafe.Pointer
)

func findHandles() error {
	if ortAPI = C.find_api(); ortAPI == nil {
		return errors.New("cannot find OrtGetApiBase in the loaded ONNX Runtime library")
	}
	var info unsafe.Pointer
	err := statusError(C.CreateOrtMemoryInfo(&info))
	hostMemory = info
	return err
}

// newValue makes an OrtValue of t, which the caller releases even on failure.
func newValue(pinner *runtime.Pinner, t v2.Tensor, value *unsafe.Pointer) error {
	count, err := t.Len()
	if err != nil {
		return err
	}
	shape, rank := (*C.int64_t)(unsafe.SliceData(t.Shape)), C.int64_t(len(t.Shape))
	element := C.int(onnxpb.ElementOf(t.Datatype))
	data := unsafe.Pointer(unsafe.SliceData(t.Data))

	if t.Datatype == v2.Bytes || count == 0 {
		if _, err := t.ResolveShape(); err != nil {
			return err
		}
		if err := statusError(C.CreateTensorAsOrtValue(shape, rank, element, value)); err != nil || count == 0 {
			return err
		}
		return statusError(C.fill_strings(ortAPI, *value, (*C.char)(data), C.size_t(count)))
	}
	if uintptr(data)%uintptr(t.Datatype.Size()) != 0 {
		aligned := v2.NewTensor("", nil, make([]uint64, (len(t.Data)+7)/8)).Data
		copy(aligned, t.Data)
		data = unsafe.Pointer(unsafe.SliceData(aligned))
	}
	pinner.Pin(data)
	return statusError(C.CreateOrtTensorWithShape(data, C.size_t(len(t.Data)), shape, rank, hostMemory, element, value))
}

// readValue copies an OrtValue into Go memory.
func (s *Session) readValue(ctx context.Context, value unsafe.Pointer) (v2.Tensor, error) {
	d := C.describe(ortAPI, value)
	if err := statusError(d.status); err != nil || d.kind == C.kind_absent {
		return v2.Tensor{}, err
	}
	if d.kind == C.kind_sequence {
		return s.readSequence(ctx, value)
	}
	datatype := onnxpb.DataType(d.element_type).Protocol()
	if d.kind != C.kind_tensor || datatype == "" || d.rank > C.max_rank {
		return v2.Tensor{}, errors.New("the protocol has no tensor for a value of this type")
	}
	shape, count := make([]int64, d.rank), 1
	for axis := range shape {
		shape[axis] = int64(d.shape[axis])
		count *= int(shape[axis])
	}
	switch {
	case count == 0:
		return v2.Tensor{Datatype: datatype, Shape: shape}, nil
	case datatype == v2.Bytes:
		return s.readStrings(ctx, value, shape, count)
	default:
		native := unsafe.Slice((*byte)(d.data), count*datatype.Size())
		data, err := s.makeOutput(ctx, len(native))
		if err != nil {
			return v2.Tensor{}, err
		}
		return v2.Tensor{Datatype: datatype, Shape: shape, Data: append(data, native...)}, nil
	}
}

// makeOutput returns an empty slice with room for so many bytes.
func (s *Session) makeOutput(ctx context.Context, bytes int) ([]byte, error) {
	if s.options.Budget == nil {
		return make([]byte, 0, bytes), nil
	}
	if err := v2.ChargeReply(ctx, int64(bytes), "send a smaller input, ask for fewer outputs"); err != nil {
		return nil, err
	}
	return s.options.Budget.Make(int64(bytes))
}

func (s *Session) readStrings(ctx context.Context, value unsafe.Pointer, shape []int64, count int) (v2.Tensor, error) {
	var size C.size_t
	if err := statusError(C.GetStringTensorDataLength(value, &size)); err != nil {
		return v2.Tensor{}, err
	}
	data, err := s.makeOutput(ctx, int(size)+4*count)
	if err != nil {
		return v2.Tensor{}, err
	}
	// The texts land at the end of data, and move forward as their lengths go before them.
	joined, starts := data[4*count:4*count+int(size)], make([]C.size_t, count+1)
	if err := statusError(C.GetStringTensorContent(value, unsafe.Pointer(unsafe.SliceData(joined)), size, &starts[0], C.size_t(count))); err != nil {
		return v2.Tensor{}, err
	}
	starts[count] = size
	for i := range count {
		element := joined[starts[i]:starts[i+1]]
		data = append(binary.LittleEndian.AppendUint32(data, uint32(len(element))), element...)
	}
	return v2.Tensor{Datatype: v2.Bytes, Shape: shape, Data: data}, nil
}

func (s *Session) readSequence(ctx context.Context, sequence unsafe.Pointer) (v2.Tensor, error) {
	var count C.size_t
	if err := statusError(C.GetValueCount(sequence, &count)); err != nil {
		return v2.Tensor{}, err
	}
	var stack v2.Tensor
	for i := range C.int(count) {
		var value unsafe.Pointer
		if err := statusError(C.GetValue(sequence, i, &value)); err != nil {
			return v2.Tensor{}, err
		}
		element, err := s.readValue(ctx, value)
		C.ReleaseOrtValue(value)
		switch {
		case err != nil:
			return v2.Tensor{}, err
		case i == 0:
			stack.Datatype, stack.Shape = element.Datatype, append([]int64{int64(count)}, element.Shape...)
			if stack.Data, err = s.makeOutput(ctx, int(count)*len(element.Data)); err != nil {
				return v2.Tensor{}, err
			}
		case !slices.Equal(element.Shape, stack.Shape[1:]):
			return v2.Tensor{}, fmt.Errorf("a sequence of shapes %v and %v cannot be stacked into one tensor", stack.Shape[1:], element.Shape)
		}
		stack.Data = append(stack.Data, element.Data...)
	}
	return stack, nil
}

package v2

import (
	"encoding/binary"
	"math"
	"slices"
	"unsafe"
)

// Tensor is an input or an output.
type Tensor struct {
	Name       string
	Datatype   Datatype
	Shape      []int64
	Parameters Parameters
	// Data is in the protocol's binary layout: row-major and little-endian,
	// with each BYTES element behind its uint32 length. Transports do not
	// compare it with Shape; whoever reads the tensor calls [Tensor.ResolveShape].
	Data []byte
}

// Element is a Go type that a fixed-width datatype maps to.
type Element interface {
	bool | uint8 | uint16 | uint32 | uint64 | int8 | int16 | int32 | int64 | float32 | float64
}

const lengthPrefix = 4

// NewTensor makes a tensor that shares its memory with values.
func NewTensor[T Element](name string, shape []int64, values []T) Tensor {
	datatype := datatypeOf[T]()
	data := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*datatype.Size())
	return Tensor{Name: name, Datatype: datatype, Shape: shape, Data: data}
}

// NewBytesTensor makes a BYTES tensor.
func NewBytesTensor[T string | []byte](name string, shape []int64, values []T) Tensor {
	size := lengthPrefix * len(values)
	for _, v := range values {
		size += len(v)
	}
	data := make([]byte, 0, size)
	for _, v := range values {
		data = append(binary.LittleEndian.AppendUint32(data, uint32(len(v))), v...)
	}
	return Tensor{Name: name, Datatype: Bytes, Shape: shape, Data: data}
}

// Values returns a tensor's elements, sharing its memory where alignment
// allows. FP16 and BF16 are read as uint16 bit patterns.
func Values[T Element](t Tensor) ([]T, error) {
	want := datatypeOf[T]()
	isHalf := t.Datatype == FP16 || t.Datatype == BF16
	if t.Datatype != want && (want != Uint16 || !isHalf) {
		return nil, Errorf(Invalid, "tensor %.200q has datatype %s, not %s", t.Name, t.Datatype, want)
	}
	n, err := t.Len()
	if err != nil || n == 0 {
		return nil, err
	}
	if first := unsafe.Pointer(&t.Data[0]); uintptr(first)%uintptr(want.Size()) == 0 {
		return unsafe.Slice((*T)(first), n), nil
	}
	aligned := make([]T, n)
	copy(NewTensor("", nil, aligned).Data, t.Data)
	return aligned, nil
}

// Strings returns the elements of a BYTES tensor.
func (t Tensor) Strings() ([]string, error) {
	if t.Datatype != Bytes {
		return nil, Errorf(Invalid, "tensor %.200q has datatype %s, not BYTES", t.Name, t.Datatype)
	}
	n, err := t.Len()
	if err != nil {
		return nil, err
	}
	values := make([]string, n)
	rest := t.Data
	for i := range values {
		end := lengthPrefix + int(binary.LittleEndian.Uint32(rest))
		values[i], rest = string(rest[lengthPrefix:end]), rest[end:]
	}
	return values, nil
}

// Len counts the elements in Data, and fails if the last one is incomplete.
func (t Tensor) Len() (int, error) {
	if size := t.Datatype.Size(); size > 0 {
		if len(t.Data)%size != 0 {
			return 0, Errorf(Invalid, "tensor %.200q has %d bytes of data, which is not a whole number of %d-byte %s elements",
				t.Name, len(t.Data), size, t.Datatype)
		}
		return len(t.Data) / size, nil
	}
	if t.Datatype != Bytes {
		return 0, Errorf(Invalid, "tensor %.200q has unknown datatype %.40q", t.Name, t.Datatype)
	}
	n := 0
	for rest := t.Data; len(rest) > 0; n++ {
		if len(rest) < lengthPrefix || uint64(binary.LittleEndian.Uint32(rest)) > uint64(len(rest)-lengthPrefix) {
			return 0, Errorf(Invalid, "tensor %.200q: BYTES element %d is cut off; each element is a 4-byte little-endian length and then its bytes",
				t.Name, n)
		}
		rest = rest[lengthPrefix+int(binary.LittleEndian.Uint32(rest)):]
	}
	return n, nil
}

// ResolveShape checks Shape against Data, and returns it with a single -1
// replaced by the size that Data implies.
func (t Tensor) ResolveShape() ([]int64, error) {
	n, err := t.Len()
	if err != nil {
		return nil, err
	}
	inferred, product := -1, int64(1)
	for axis, dim := range t.Shape {
		switch {
		case dim == -1 && inferred < 0:
			inferred = axis
		case dim < 0:
			return nil, Errorf(Invalid, "tensor %.200q has shape %v: dimensions cannot be negative, apart from a single -1", t.Name, t.Shape)
		case dim > 0 && product > math.MaxInt64/dim:
			return nil, Errorf(Invalid, "tensor %.200q has shape %v, whose size overflows", t.Name, t.Shape)
		default:
			product *= dim
		}
	}
	if inferred < 0 {
		if product != int64(n) {
			return nil, Errorf(Invalid, "tensor %.200q has shape %v, which holds %d elements, but its data has %d", t.Name, t.Shape, product, n)
		}
		return t.Shape, nil
	}
	if product == 0 || int64(n)%product != 0 {
		return nil, Errorf(Invalid, "tensor %.200q has %d elements, which do not fill shape %v", t.Name, n, t.Shape)
	}
	shape := slices.Clone(t.Shape)
	shape[inferred] = int64(n) / product
	return shape, nil
}

func datatypeOf[T Element]() Datatype {
	switch any(*new(T)).(type) {
	case bool:
		return Bool
	case uint8:
		return Uint8
	case uint16:
		return Uint16
	case uint32:
		return Uint32
	case uint64:
		return Uint64
	case int8:
		return Int8
	case int16:
		return Int16
	case int32:
		return Int32
	case int64:
		return Int64
	case float32:
		return FP32
	default:
		return FP64
	}
}

package wire

import (
	"encoding/binary"

	"google.golang.org/protobuf/reflect/protoreflect"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

// contentsField names the field of typed contents that holds each datatype.
// FP16 and BF16 have none.
var contentsField = map[v2.Datatype]protoreflect.Name{
	v2.Bool:   "bool_contents",
	v2.Int8:   "int_contents",
	v2.Int16:  "int_contents",
	v2.Int32:  "int_contents",
	v2.Int64:  "int64_contents",
	v2.Uint8:  "uint_contents",
	v2.Uint16: "uint_contents",
	v2.Uint32: "uint_contents",
	v2.Uint64: "uint64_contents",
	v2.FP32:   "fp32_contents",
	v2.FP64:   "fp64_contents",
	v2.Bytes:  "bytes_contents",
}

func needsRaw(t v2.Tensor) bool { return contentsField[t.Datatype] == "" }

// filledField names a field of contents that has values and is not except.
func filledField(contents *pb.InferTensorContents, except protoreflect.Name) (name protoreflect.Name) {
	if contents == nil {
		return ""
	}
	message := contents.ProtoReflect()
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); field.Name() != except && message.Has(field) {
			return field.Name()
		}
	}
	return ""
}

// decodeContents returns the data of t, which shares the memory of contents
// wherever the element widths agree.
func decodeContents(t v2.Tensor, contents *pb.InferTensorContents) ([]byte, error) {
	want := contentsField[t.Datatype]
	if got := filledField(contents, want); got != "" {
		if want == "" {
			return nil, v2.Errorf(v2.Invalid, "tensor %.200q is %s, which has no typed contents: send raw contents in place of %s",
				t.Name, t.Datatype, got)
		}
		return nil, v2.Errorf(v2.Invalid, "tensor %.200q is %s, whose values go in %s, not %s", t.Name, t.Datatype, want, got)
	}
	switch t.Datatype {
	case v2.Bool:
		return dataOf(contents.GetBoolContents()), nil
	case v2.Int8:
		return narrow[int8](t, contents.GetIntContents())
	case v2.Int16:
		return narrow[int16](t, contents.GetIntContents())
	case v2.Int32:
		return dataOf(contents.GetIntContents()), nil
	case v2.Int64:
		return dataOf(contents.GetInt64Contents()), nil
	case v2.Uint8:
		return narrow[uint8](t, contents.GetUintContents())
	case v2.Uint16:
		return narrow[uint16](t, contents.GetUintContents())
	case v2.Uint32:
		return dataOf(contents.GetUintContents()), nil
	case v2.Uint64:
		return dataOf(contents.GetUint64Contents()), nil
	case v2.FP32:
		return dataOf(contents.GetFp32Contents()), nil
	case v2.FP64:
		return dataOf(contents.GetFp64Contents()), nil
	case v2.Bytes:
		return v2.NewBytesTensor("", nil, contents.GetBytesContents()).Data, nil
	default:
		return nil, nil
	}
}

// encodeContents is the inverse of decodeContents, for a tensor whose data is
// a whole number of elements.
func encodeContents(t v2.Tensor) (*pb.InferTensorContents, error) {
	contents := new(pb.InferTensorContents)
	var err error
	switch t.Datatype {
	case v2.Bool:
		// Raw data may spell true with any byte, which a Go bool cannot.
		contents.BoolContents = make([]bool, len(t.Data))
		for i, b := range t.Data {
			contents.BoolContents[i] = b != 0
		}
	case v2.Int8:
		contents.IntContents, err = widen[int8, int32](t)
	case v2.Int16:
		contents.IntContents, err = widen[int16, int32](t)
	case v2.Int32:
		contents.IntContents, err = v2.Values[int32](t)
	case v2.Int64:
		contents.Int64Contents, err = v2.Values[int64](t)
	case v2.Uint8:
		contents.UintContents, err = widen[uint8, uint32](t)
	case v2.Uint16:
		contents.UintContents, err = widen[uint16, uint32](t)
	case v2.Uint32:
		contents.UintContents, err = v2.Values[uint32](t)
	case v2.Uint64:
		contents.Uint64Contents, err = v2.Values[uint64](t)
	case v2.FP32:
		contents.Fp32Contents, err = v2.Values[float32](t)
	case v2.FP64:
		contents.Fp64Contents, err = v2.Values[float64](t)
	case v2.Bytes:
		contents.BytesContents = splitElements(t.Data)
	}
	return contents, err
}

func dataOf[T v2.Element](values []T) []byte { return v2.NewTensor("", nil, values).Data }

type (
	narrowInteger interface{ int8 | int16 | uint8 | uint16 }
	wideInteger   interface{ int32 | uint32 }
)

func narrow[Narrow narrowInteger, Wide wideInteger](t v2.Tensor, wide []Wide) ([]byte, error) {
	values := make([]Narrow, len(wide))
	for i, value := range wide {
		values[i] = Narrow(value)
		if Wide(values[i]) != value {
			return nil, v2.Errorf(v2.Invalid, "tensor %.200q: element %d is %d, which is out of range for %s", t.Name, i, value, t.Datatype)
		}
	}
	return dataOf(values), nil
}

func widen[Narrow narrowInteger, Wide wideInteger](t v2.Tensor) ([]Wide, error) {
	values, err := v2.Values[Narrow](t)
	wide := make([]Wide, len(values))
	for i, value := range values {
		wide[i] = Wide(value)
	}
	return wide, err
}

// splitElements returns views of the elements of well-formed BYTES data.
func splitElements(data []byte) [][]byte {
	const lengthPrefix = 4
	var elements [][]byte
	for len(data) > 0 {
		end := lengthPrefix + int(binary.LittleEndian.Uint32(data))
		elements, data = append(elements, data[lengthPrefix:end]), data[end:]
	}
	return elements
}

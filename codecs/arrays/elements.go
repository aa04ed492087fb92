package arrays

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/x448/float16"

	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	v2 "github.com/ortserve/ortserve/v2"
)

// Elements gives a tensor's elements, flat, in the types that v2.Parameters holds.
func Elements(t v2.Tensor) ([]any, error) {
	switch t.Datatype {
	case v2.Bool:
		t.Datatype = v2.Uint8 // The wire may hold any byte, and a Go bool may not.
		return convertValues(t, func(b uint8) any { return b != 0 })
	case v2.Uint8:
		return convertValues(t, widen[uint8])
	case v2.Uint16:
		return convertValues(t, widen[uint16])
	case v2.Uint32:
		return convertValues(t, widen[uint32])
	case v2.Uint64:
		return convertValues(t, convention.Unsigned)
	case v2.Int8:
		return convertValues(t, widen[int8])
	case v2.Int16:
		return convertValues(t, widen[int16])
	case v2.Int32:
		return convertValues(t, widen[int32])
	case v2.Int64:
		return convertValues(t, widen[int64])
	case v2.FP16:
		return convertValues(t, func(bits uint16) any { return asWritten(float16.Frombits(bits).Float32()) })
	case v2.BF16:
		return convertValues(t, func(bits uint16) any { return asWritten(fromBF16(bits)) })
	case v2.FP32:
		return convertValues(t, asWritten)
	case v2.FP64:
		return convertValues(t, func(f float64) any { return f })
	default:
		texts, err := t.Strings()
		return boxAll(texts, func(text string) any { return text }), err
	}
}

func convertValues[T v2.Element](t v2.Tensor, convert func(T) any) ([]any, error) {
	elements, err := v2.Values[T](t)
	return boxAll(elements, convert), err
}

func widen[T uint8 | uint16 | uint32 | int8 | int16 | int32 | int64](n T) any { return int64(n) }

// asWritten turns the float32 nearest to 0.7 into 0.7, not 0.699999988.
func asWritten(f float32) any {
	exact := float64(f)
	if shortest, err := strconv.ParseFloat(strconv.FormatFloat(exact, 'g', -1, 32), 64); err == nil && exact != math.Trunc(exact) {
		return shortest
	}
	return exact
}

func boxAll[T any](items []T, box func(T) any) []any {
	boxed := make([]any, len(items))
	for i, item := range items {
		boxed[i] = box(item)
	}
	return boxed
}

// Data is the inverse of [Elements]. It refuses an element that datatype
// cannot hold. A float may also be nil for NaN, "Infinity" or "-Infinity".
func Data(datatype v2.Datatype, elements []any) ([]byte, error) {
	if datatype == v2.Bytes {
		texts := make([]string, len(elements))
		for i, element := range elements {
			var ok bool
			if texts[i], ok = element.(string); !ok {
				return nil, cannotHold(datatype, i, element)
			}
		}
		return v2.NewBytesTensor("", nil, texts).Data, nil
	}
	data := make([]byte, 0, len(elements)*datatype.Size())
	for i, element := range elements {
		encoded, err := elementData(datatype, element)
		if err != nil {
			return nil, cannotHold(datatype, i, element)
		}
		data = append(data, encoded...)
	}
	return data, nil
}

func cannotHold(datatype v2.Datatype, index int, element any) error {
	return fmt.Errorf("element %d is %s, which %s cannot hold", index, quote.Value(element), datatype)
}

func elementData(datatype v2.Datatype, element any) ([]byte, error) {
	switch element {
	case nil:
		element = math.NaN()
	case "Infinity":
		element = math.Inf(1)
	case "-Infinity":
		element = math.Inf(-1)
	case true:
		element = int64(1)
	case false:
		element = int64(0)
	}
	switch number := element.(type) {
	case int64:
		return narrowArray([]int64{number}, datatype)
	case uint64:
		return narrowArray([]uint64{number}, datatype)
	case float64:
		return narrowArray([]float64{number}, datatype)
	default:
		return nil, errors.New("not a number")
	}
}

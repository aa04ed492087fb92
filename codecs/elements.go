package codecs

import (
	"errors"
	"fmt"
	"math"

	v2 "github.com/ortserve/ortserve/v2"
)

// Elements gives a tensor's elements, flat, in the types that [v2.Parameters] holds.
func Elements(t v2.Tensor) ([]any, error) { return elementsOf(t) }

// TensorData is the inverse of [Elements]. It refuses an element that datatype
// cannot hold. A float may also be nil for NaN, "Infinity" or "-Infinity".
func TensorData(datatype v2.Datatype, elements []any) ([]byte, error) {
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
	return fmt.Errorf("element %d is %s, which %s cannot hold", index, show(element), datatype)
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

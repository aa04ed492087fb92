package arrays

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"unicode/utf8"

	"github.com/ortserve/ortserve/codecs/internal/convention"
	v2 "github.com/ortserve/ortserve/v2"
)

// What a value, a row's object and a byte take, as Go's values and then as text in up to two places.
const nestedValueCost, nestedRowCost, nestedByteCost = 160, 512, 16

// NestedCost is the memory that [Nested] and its JSON take. It counts the lists too, of which a tensor with no elements may have any number.
func NestedCost(outputs []v2.Tensor) int64 {
	var cost float64
	for _, output := range outputs {
		values := 1.0
		for axis, size := range output.Shape {
			values *= float64(size)
			if cost += values * nestedValueCost; axis == 0 && len(outputs) > 1 {
				cost += values * nestedRowCost
			}
		}
		if output.Datatype == v2.Bytes {
			cost += float64(len(output.Data)) * nestedByteCost
		}
	}
	return int64(min(cost, math.MaxInt64/4))
}

// Nested is a tensor as lists within lists.
func Nested(t v2.Tensor) (any, error) {
	elements, err := Elements(t)
	if err != nil {
		return nil, err
	}
	holdsJSON := t.Parameters[convention.ContentTypeKey] == convention.JSONList
	for i, element := range elements {
		if text, isText := element.(string); isText && holdsJSON {
			elements[i] = json.RawMessage(text)
		} else {
			elements[i] = spelled(element)
		}
	}
	if holdsJSON {
		return elements, nil
	}
	return nest(elements, t.Shape), nil
}

func nest(elements []any, shape []int64) any {
	if len(shape) == 0 {
		return elements[0]
	}
	lists := make([]any, shape[0])
	for i := range lists {
		size := len(elements) / len(lists)
		lists[i] = nest(elements[i*size:][:size], shape[1:])
	}
	return lists
}

// spelled writes what JSON lacks: bytes as TensorFlow Serving does, and numbers as V2 does.
func spelled(element any) any {
	text, _ := element.(string)
	switch number, _ := element.(float64); {
	case !utf8.ValidString(text):
		return map[string]string{"b64": base64.StdEncoding.EncodeToString([]byte(text))}
	case math.IsNaN(number):
		return nil
	case math.IsInf(number, 1):
		return "Infinity"
	case math.IsInf(number, -1):
		return "-Infinity"
	}
	return element
}

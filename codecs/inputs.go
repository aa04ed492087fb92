package codecs

import (
	"encoding/base64"
	"math"
	"strconv"

	"github.com/x448/float16"

	v2 "github.com/ortserve/ortserve/v2"
)

// Content types of MLServer. Its Hugging Face runtime reads an unknown one as str.
const (
	contentString   = "str"
	contentRaw      = "raw"
	contentBase64   = "base64"
	contentJSON     = "hg_json"
	contentJSONList = "hg_jsonlist"
	contentArray    = "np"
)

func contentTypeOf(parameters v2.Parameters, fallback string) string {
	if name, _ := parameters["content_type"].(string); name != "" {
		return name
	}
	return fallback
}

// countElements checks an input's shape. One-dimensional BYTES go by their
// data, because MLServer never checks and its callers send [1] for any count.
func countElements(input v2.Tensor) (int, error) {
	if input.Datatype != v2.Bytes || len(input.Shape) != 1 || input.Shape[0] < -1 {
		if _, err := input.ResolveShape(); err != nil {
			return 0, err
		}
	}
	return input.Len()
}

func readsFirstOnly(contentType string) bool {
	return contentType == contentRaw || contentType == contentJSON
}

// inputValue is what MLServer would pass to the pipeline for this input: a list
// of its elements or, under raw and hg_json, the first alone.
func (r *reader) inputValue(input v2.Tensor) (any, error) {
	elements, err := elementsOf(input)
	if err != nil {
		return nil, err
	}
	contentType := contentTypeOf(input.Parameters, r.contentType)
	isSingle := len(elements) > 0 && readsFirstOnly(contentType)
	if isSingle && len(elements) > 1 {
		r.report.warn("only the first element of input %s was read, as content type %s requires", show(input.Name), contentType)
		elements = elements[:1]
	}
	for i, element := range elements {
		text, isText := element.(string)
		switch {
		case isText && (contentType == contentJSON || contentType == contentJSONList):
			maxValues := max(1, max(maxEmbeddedValues, r.limits.MaxTexts)/len(elements))
			if elements[i], err = parseEmbeddedJSON(text, maxValues); err != nil {
				return nil, v2.Errorf(v2.Invalid, "input %s has content type %s: element %d: %w", show(input.Name), contentType, i, err)
			}
		case isText && contentType == contentBase64:
			// MLServer, too, passes on what is not base64.
			if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
				elements[i] = string(decoded)
			}
		}
	}
	if isSingle {
		return elements[0], nil
	}
	return elements, nil
}

// elementsOf gives a tensor's elements in the types that v2.Parameters holds.
func elementsOf(t v2.Tensor) ([]any, error) {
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
		return convertValues(t, unsignedParameter)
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
		return convertValues(t, func(bits uint16) any { return asWritten(math.Float32frombits(uint32(bits) << 16)) })
	case v2.FP32:
		return convertValues(t, asWritten)
	case v2.FP64:
		return convertValues(t, func(f float64) any { return f })
	default:
		texts, err := t.Strings()
		return convertAll(texts, func(text string) any { return text }), err
	}
}

func convertValues[T v2.Element](t v2.Tensor, convert func(T) any) ([]any, error) {
	elements, err := v2.Values[T](t)
	return convertAll(elements, convert), err
}

func convertAll[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func widen[T uint8 | uint16 | uint32 | int8 | int16 | int32 | int64](n T) any { return int64(n) }

// unsignedParameter is an int64 where n fits, since MLServer's gRPC has no other integer.
func unsignedParameter(n uint64) any {
	if n <= math.MaxInt64 {
		return int64(n)
	}
	return n
}

// asWritten turns the float32 nearest to 0.7 into 0.7, not 0.699999988.
func asWritten(f float32) any {
	exact := float64(f)
	if shortest, err := strconv.ParseFloat(strconv.FormatFloat(exact, 'g', -1, 32), 64); err == nil && exact != math.Trunc(exact) {
		return shortest
	}
	return exact
}

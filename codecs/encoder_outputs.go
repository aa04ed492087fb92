package codecs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf16"

	v2 "github.com/ortserve/ortserve/v2"
)

// pipelineOutput is what MLServer's runtime makes of the pipeline's result.
var pipelineOutput = encoderOutput{name: "output", datatype: v2.Bytes, shape: []int64{-1, 1}}

var promptTokensOutput = vectorOf("prompt_tokens", v2.Int64)

func vectorOf(name string, datatype v2.Datatype) encoderOutput {
	return encoderOutput{name: name, datatype: datatype, shape: []int64{-1}}
}

func matrixOf(name string, datatype v2.Datatype) encoderOutput {
	return encoderOutput{name: name, datatype: datatype, shape: []int64{-1, -1}}
}

func onRequest(o encoderOutput) encoderOutput {
	o.onRequest = true
	return o
}

// column makes a tensor of one field of each item. It is a vector, or with
// rows a matrix of so many.
func column[T any, E float32 | int64 | string](items []T, field func(T) E, rows ...int) func() (v2.Tensor, error) {
	return func() (v2.Tensor, error) {
		shape := []int64{int64(len(items))}
		if len(rows) > 0 {
			shape = []int64{int64(rows[0]), int64(len(items) / max(rows[0], 1))}
		}
		switch elements := any(convertAll(items, field)).(type) {
		case []float32:
			return v2.NewTensor("", shape, elements), nil
		case []int64:
			return v2.NewTensor("", shape, elements), nil
		default:
			return v2.NewBytesTensor("", shape, elements.([]string)), nil
		}
	}
}

func itself[T any](item T) T { return item }

// stacked makes a matrix of vectors of one size.
func stacked(vectors [][]float32) func() (v2.Tensor, error) {
	return func() (v2.Tensor, error) {
		return v2.NewTensor("", []int64{int64(len(vectors)), int64(len(vectors[0]))}, slices.Concat(vectors...)), nil
	}
}

// flatten joins the texts' lists, and says which text each item is from.
func flatten[T any](lists [][]T) (items []T, owners []int64) {
	for i, list := range lists {
		items, owners = append(items, list...), append(owners, slices.Repeat([]int64{int64(i)}, len(list))...)
	}
	return items, owners
}

// jsonList makes the pipeline's output, with one element for each item.
func jsonList[T any](items []T) func() (v2.Tensor, error) {
	return func() (v2.Tensor, error) {
		elements := make([][]byte, len(items))
		for i, item := range items {
			var err error
			if elements[i], err = pythonJSON(item); err != nil {
				return v2.Tensor{}, err
			}
		}
		return v2.NewBytesTensor("", []int64{int64(len(items)), 1}, elements), nil
	}
}

// jsonLists is jsonList for one list from each text. MLServer spreads a lone
// text's list over the elements.
func jsonLists[T any](lists [][]T, lone bool) func() (v2.Tensor, error) {
	if lone {
		return jsonList(lists[0])
	}
	return jsonList(convertAll(lists, func(list []T) []T { return append([]T{}, list...) }))
}

// pythonJSON spaces and escapes as Python's json.dumps does.
func pythonJSON(value any) ([]byte, error) {
	var compact bytes.Buffer
	encoder := json.NewEncoder(&compact)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	out := make([]byte, 0, compact.Len()+compact.Len()/8)
	inString, escaped := false, false
	for _, r := range string(bytes.TrimSpace(compact.Bytes())) {
		if r > '~' {
			for _, unit := range utf16.AppendRune(nil, r) {
				out = fmt.Appendf(out, `\u%04x`, unit)
			}
			continue
		}
		out = append(out, byte(r))
		switch {
		case escaped:
			escaped = false
		case r == '\\':
			escaped = true
		case r == '"':
			inString = !inString
		case !inString && (r == ',' || r == ':'):
			out = append(out, ' ')
		}
	}
	return out, nil
}

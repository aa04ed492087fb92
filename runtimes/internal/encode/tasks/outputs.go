package tasks

import (
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
)

// columns are a task's V2 outputs beside the pipeline's own.
type columns = map[string]v2.Tensor

func convertAll[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// column makes a tensor of one field of each item. It is a vector, or with
// rows a matrix of so many.
func column[T any, E float32 | int64 | string](items []T, field func(T) E, rows ...int) v2.Tensor {
	shape := []int64{int64(len(items))}
	if len(rows) > 0 {
		shape = []int64{int64(rows[0]), int64(len(items) / max(rows[0], 1))}
	}
	switch elements := any(convertAll(items, field)).(type) {
	case []float32:
		return v2.NewTensor("", shape, elements)
	case []int64:
		return v2.NewTensor("", shape, elements)
	default:
		return v2.NewBytesTensor("", shape, elements.([]string))
	}
}

func itself[T any](item T) T { return item }

// stacked makes a matrix of vectors of one size.
func stacked(vectors [][]float32) v2.Tensor {
	return v2.NewTensor("", []int64{int64(len(vectors)), int64(len(vectors[0]))}, slices.Concat(vectors...))
}

// flatten joins the texts' lists, and says which text each item is from.
func flatten[T any](lists [][]T) (items []T, owners []int64) {
	for i, list := range lists {
		items, owners = append(items, list...), append(owners, slices.Repeat([]int64{int64(i)}, len(list))...)
	}
	return items, owners
}

// listOf is the pipeline's output, with one element for each item.
func listOf[T any](items []T) []any { return convertAll(items, func(item T) any { return item }) }

// listsOf is listOf for one list from each text. MLServer spreads a lone text's
// list over the elements.
func listsOf[T any](lists [][]T, lone bool) []any {
	if lone {
		return listOf(lists[0])
	}
	return convertAll(lists, func(list []T) any { return append([]T{}, list...) })
}

// unwrapped is listsOf for the pipelines that unwrap every list of one.
func unwrapped[T any](lists [][]T) []any {
	if len(lists) == 1 {
		return listOf(lists[0])
	}
	return convertAll(lists, func(list []T) any {
		if len(list) == 1 {
			return list[0]
		}
		return append([]T{}, list...)
	})
}

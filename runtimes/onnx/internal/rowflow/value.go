package rowflow

import (
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	v2 "github.com/ortserve/ortserve/v2"
)

// maxItems bounds the elements that are kept of one tensor.
const maxItems = 4096

// size is an axis's length, or an element of a tensor of integers. The zero
// value is an unknown number that is the same for every batch.
type size struct {
	n     int64
	known bool
	// perRow multiplies it by the number of rows in the batch.
	perRow bool
}

var (
	one      = exactly(1)
	rowCount = size{n: 1, known: true, perRow: true}
)

func exactly(n int64) size { return size{n: n, known: true} }

func sizesOf(dims []int64) []size {
	sizes := make([]size, len(dims))
	for i, dim := range dims {
		if dim >= 0 {
			sizes[i] = exactly(dim)
		}
	}
	return sizes
}

func (s size) fixed() (int64, bool) { return s.n, s.known && !s.perRow }

func isPerRow(s size) bool { return s.perRow }

// mapped is f of a fixed size, and otherwise unknown.
func (s size) mapped(f func(int64) int64) size {
	if n, isFixed := s.fixed(); isFixed {
		return exactly(f(n))
	}
	return size{}
}

func product(sizes ...size) size {
	total := one
	for _, s := range sizes {
		stopIf(total.perRow && s.perRow, pairsRows)
		total = size{n: total.n * s.n, known: total.known && s.known, perRow: total.perRow || s.perRow}
	}
	return total
}

// value is what is known of a tensor. The zero value has any shape, and is the
// same for every batch. A value that depends on the inputs has either one axis
// that is perRow, along which each row has its own stretch, or a flaw.
type value struct {
	shape  []size
	ranked bool
	// repeats is how often the axis of rows starts again from the first, as
	// when [length, rows] has been flattened.
	repeats int64
	// items are the elements of a small tensor of integers, such as a shape.
	items []size
	index index
	// padding is the token with which each row was made as long as the longest.
	padding *string
	// flaw says where rows met.
	flaw error
}

// index bounds a tensor of integers that may address the rows of another. Each
// element is stride times its row's number, plus something from 0 to most.
type index struct {
	stride, most int64
	bounded      bool
	// tuples says that each tuple along the last axis starts with its row's number.
	tuples bool
}

// anyPosition depends on each row's number in a way that is not followed.
var anyPosition = index{stride: -1}

func (i index) readsPosition() bool { return i.stride != 0 }

func shaped(shape ...size) value { return value{shape: shape, ranked: true} }

func (v value) rowAxis() int { return slices.IndexFunc(v.shape, isPerRow) }

func (v value) hasRows() bool { return v.rowAxis() >= 0 }

func (v value) countsRows() bool { return slices.ContainsFunc(v.items, isPerRow) }

func (v value) dependsOnBatch() bool { return v.flaw != nil || v.hasRows() || v.countsRows() }

// reshaped has the same elements in the same order.
func (v value) reshaped(shape []size) value {
	v.shape, v.index.tuples = shape, false
	return v
}

func (v value) withItems(items []size) value {
	v.items, v.index = items, index{bounded: true}
	for _, item := range items {
		n, isFixed := item.fixed()
		v.index.most, v.index.bounded = max(v.index.most, n), v.index.bounded && isFixed && n >= 0
	}
	return v
}

// elements are the items, or as many unknown ones, or nil.
func (v value) elements() []size {
	if n, isFixed := product(v.shape...).fixed(); v.items == nil && v.ranked && isFixed && n <= maxItems {
		return make([]size, n)
	}
	return v.items
}

func integers[T int32 | int64](numbers []T) []size {
	items := make([]size, len(numbers))
	for i, n := range numbers {
		items[i] = exactly(int64(n))
	}
	return items
}

// constant also keeps the floats that are whole, as the scales of Resize usually are.
func constant(t *onnxpb.Tensor) value {
	v := shaped(sizesOf(t.GetDims())...)
	count := product(v.shape...).n
	if count > maxItems {
		return v
	}
	var items []size
	switch onnxpb.DataType(t.GetDataType()) {
	case onnxpb.DataType_INT64:
		items = integers(stored(t, v2.Int64, t.Int64Data))
	case onnxpb.DataType_INT32:
		items = integers(stored(t, v2.Int32, t.Int32Data))
	case onnxpb.DataType_FLOAT:
		for _, number := range stored(t, v2.FP32, t.FloatData) {
			item := size{}
			if whole := int64(number); float32(whole) == number {
				item = exactly(whole)
			}
			items = append(items, item)
		}
	default:
		return v
	}
	if int64(len(items)) != count {
		return v
	}
	return v.withItems(items)
}

func stored[T v2.Element](t *onnxpb.Tensor, datatype v2.Datatype, typed []T) []T {
	if len(t.RawData) == 0 {
		return typed
	}
	// Data of the wrong length has no items.
	numbers, _ := v2.Values[T](v2.Tensor{Datatype: datatype, Shape: t.Dims, Data: t.RawData})
	return numbers
}

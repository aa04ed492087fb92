package rowflow

import (
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

func broadcast(shapes ...[]size) (result []size) {
	for _, shape := range shapes {
		for len(result) < len(shape) {
			result = slices.Insert(result, 0, one)
		}
		for i, b := range shape {
			switch a := &result[len(result)-len(shape)+i]; {
			case b == one:
			case *a == one:
				*a = b
			default:
				*a = matched(*a, b)
			}
		}
	}
	return result
}

// matched is the size of two axes that an operator lays side by side.
func matched(a, b size) size {
	stopIf(a.perRow != b.perRow || a.perRow && a.known && b.known && a.n != b.n, mixesRows)
	if a.known {
		return a
	}
	return b
}

func elementwise(s *step) []value {
	var shapes [][]size
	for i := range s.node.Input {
		shapes = append(shapes, s.shape(i))
	}
	return only(broadcast(shapes...)...)
}

func eachElement(s *step) []value {
	if s.node.GetOpType() == "CastLike" {
		s.take(1, useShapeOnly)
	}
	return only(s.shape(0)...)
}

func identity(s *step) []value { return []value{s.take(0, useRows|useCount|usePosition|usePadding)} }

func cast(s *step) []value {
	to := onnxpb.DataType(s.integer("to", 0))
	if to == onnxpb.DataType_INT64 || to == onnxpb.DataType_INT32 {
		return []value{s.moved(0)}
	}
	return only(s.shape(0)...)
}

func withSharedScale(follow rule) rule {
	return func(s *step) []value {
		stopIf(s.peek(0).hasRows() && !s.flow.sharedScales, sharesScale)
		return follow(s)
	}
}

var dynamicQuantize = withSharedScale(func(s *step) []value {
	s.ownLayout = true
	quantized := shaped(s.shape(0)...)
	quantized.repeats = s.peek(0).repeats
	return []value{quantized, shaped(), shaped()}
})

// arithmetic also works out shapes, and positions in a flattened batch.
func arithmetic(s *step) []value {
	result := elementwise(s)[0]
	if len(s.node.Input) != 2 {
		return []value{result}
	}
	a, b, operator := s.peek(0), s.peek(1), s.node.GetOpType()
	switch {
	case a.items != nil && b.items != nil, a.countsRows(), b.countsRows():
		result = itemwise(s, result, func(operands []size) size { return calculate(operator, operands[0], operands[1]) })
	case !a.index.bounded || !b.index.bounded:
	case operator == "Add":
		s.moved(0)
		s.moved(1)
		result.index = index{stride: a.index.stride + b.index.stride, most: a.index.most + b.index.most, bounded: true}
	case operator == "Mul" && len(b.items) == 1:
		s.moved(0)
		result.index = index{stride: a.index.stride * b.index.most, most: a.index.most * b.index.most, bounded: true}
	}
	return []value{result}
}

func where(s *step) []value {
	result := elementwise(s)[0]
	if s.peek(0).items == nil {
		return []value{result}
	}
	return []value{itemwise(s, result, func(operands []size) size {
		switch condition, yes, no := operands[0], operands[1], operands[2]; {
		case !condition.known:
			stopIf(yes.perRow || no.perRow, countsRows)
			return size{}
		case required(condition) != 0:
			// Another length may choose the other way.
			stopIf(no.perRow, countsRows)
			return yes
		default:
			stopIf(yes.perRow, countsRows)
			return no
		}
	})}
}

// itemwise fills in the items of a result that is a number or a list.
func itemwise(s *step, result value, f func(operands []size) size) value {
	items := result.elements()
	if items == nil || len(result.shape) > 1 {
		return result
	}
	for i := range s.node.Input {
		if s.peek(i).elements() == nil {
			return result
		}
	}
	lists, operands := make([][]size, len(s.node.Input)), make([]size, len(s.node.Input))
	for i := range lists {
		lists[i] = s.sizes(i)
	}
	for at := range items {
		for i, list := range lists {
			operands[i] = list[at%len(list)]
		}
		items[at] = f(operands)
	}
	return result.withItems(items)
}

func calculate(operator string, a, b size) size {
	switch {
	case operator == "Mul":
		return product(a, b)
	case operator == "Div" && a.known && b.known && b.n != 0 && a.n%b.n == 0 && (a.perRow || !b.perRow):
		return size{n: a.n / b.n, known: true, perRow: a.perRow && !b.perRow}
	case operator == "Equal" && a.perRow && a.n > 0 && b == exactly(-1):
		// This is how PyTorch's exporter looks for -1 among sizes.
		return exactly(0)
	}
	stopIf(a.perRow || b.perRow, countsRows)
	if !a.known || !b.known {
		return size{}
	}
	switch natural := a.n >= 0 && b.n > 0; {
	case operator == "Add":
		return exactly(a.n + b.n)
	case operator == "Sub":
		return exactly(a.n - b.n)
	case operator == "Max":
		return exactly(max(a.n, b.n))
	case operator == "Min":
		return exactly(min(a.n, b.n))
	case operator == "Div" && natural:
		return exactly(a.n / b.n)
	case operator == "Mod" && natural:
		return exactly(a.n % b.n)
	case operator == "Equal" && a.n == b.n:
		return one
	case operator == "Equal":
		return exactly(0)
	}
	return size{}
}

package rowflow

import (
	"math"
	"slices"
)

func concat(s *step) []value {
	first := s.peek(0)
	shape := s.shape(0)
	axis := s.axis(0, len(shape))
	shape[axis] = exactly(0)
	var items []size
	for i := range s.node.Input {
		for at, length := range s.shape(i) {
			if at == axis {
				across(length)
				shape[at] = calculate("Add", shape[at], length)
			} else {
				shape[at] = matched(shape[at], length)
			}
		}
	}
	result := shaped(shape...)
	if len(shape) == 1 && result.elements() != nil {
		for i := range s.node.Input {
			items = append(items, s.sizes(i)...)
		}
		return []value{result.withItems(items)}
	}
	othersReadPosition := slices.ContainsFunc(s.node.Input[1:], func(name string) bool { return s.flow.values[name].index.readsPosition() })
	if first.index == (index{stride: 1, bounded: true}) && axis == len(shape)-1 && !othersReadPosition {
		s.moved(0)
		result.index = index{stride: anyPosition.stride, tuples: true}
	}
	return []value{result}
}

func split(s *step) (parts []value) {
	v, lengths, count := s.take(0, useRows|useCount), s.list("split", 1), int64(len(s.node.Output))
	axis := s.axis(0, len(v.shape))
	across(v.shape[axis])
	across(lengths...)
	for i := range count {
		shape := slices.Clone(v.shape)
		if lengths != nil {
			shape[axis] = lengths[i]
		} else {
			shape[axis] = shape[axis].mapped(func(n int64) int64 { each := (n + count - 1) / count; return min(each, n-i*each) })
		}
		part := shaped(shape...)
		if v.countsRows() {
			stopIf(len(shape) != 1, countsRows)
			part, v.items = part.withItems(v.items[:required(shape[0])]), v.items[shape[0].n:]
		}
		parts = append(parts, part)
	}
	return parts
}

func slice(s *step) []value {
	shape, starts, ends, steps := s.shape(0), s.list("starts", 1), s.list("ends", 2), s.list("steps", 4)
	items := s.peek(0).items
	for i, axis := range chosenAxes(s.list("axes", 3), len(starts), len(shape)) {
		start, end, stride, length := starts[i], ends[i], one, shape[axis]
		if steps != nil {
			stride = steps[i]
		}
		toEnd := end.known && (end == length || !end.perRow && end.n >= math.MaxInt32)
		if start == exactly(0) && stride == one && toEnd {
			continue
		}
		across(length)
		stopIf(start.perRow || end.perRow || stride.perRow, countsRows)
		if !length.known || !start.known || !end.known || !stride.known || stride.n < 1 {
			shape[axis], items = size{}, nil
			continue
		}
		from := clamp(start.n, length.n)
		to := max(from, clamp(end.n, length.n))
		shape[axis] = exactly((to - from + stride.n - 1) / stride.n)
		if items != nil && len(shape) == 1 && stride == one {
			items = items[from:to]
		} else {
			items = nil
		}
	}
	if items == nil {
		return only(shape...)
	}
	s.sizes(0)
	return []value{shaped(shape...).withItems(items)}
}

func gather(s *step) []value {
	shape, indices := s.shape(0), s.take(1, useRows)
	axis := s.axis(0, len(shape))
	if length := shape[axis]; length.perRow {
		// PyTorch writes x[rows, columns] as a look-up in the flattened x.
		ownRow := length.known && indices.index.bounded && indices.index.stride == length.n && indices.index.most < length.n
		stopIf(!ownRow || s.peek(0).repeats != 0, mixesRows)
		s.moved(1)
	}
	result := shaped(slices.Concat(shape[:axis], indices.shape, shape[axis+1:])...)
	if len(shape) != 1 || s.peek(0).items == nil || indices.items == nil || slices.Contains(indices.items, size{}) {
		return []value{result}
	}
	var items []size
	list := s.sizes(0)
	for _, at := range axesOf(indices.items, len(list)) {
		items = append(items, list[at])
	}
	return []value{result.withItems(items)}
}

func gatherElements(s *step) []value {
	data, indices := s.shape(0), s.shape(1)
	axis := s.axis(0, len(data))
	across(data[axis])
	for at := range data {
		if at != axis {
			matched(data[at], indices[at])
		}
	}
	return only(indices...)
}

func gatherTuples(s *step) []value {
	data, indices, shared := s.shape(0), s.shape(1), int(s.integer("batch_dims", 0))
	last := len(indices) - 1
	indexed := shared + int(required(indices[last]))
	for at := range shared {
		matched(data[at], indices[at])
	}
	if shared == 0 && data[0] == rowCount && s.peek(1).index.tuples {
		s.moved(1)
	} else {
		across(data[shared:indexed]...)
	}
	return only(slices.Concat(indices[:last], data[indexed:])...)
}

func oneHot(s *step) []value {
	shape := s.shape(0)
	return only(slices.Insert(shape, s.axis(-1, len(shape)+1), s.peek(1).elements()[0])...)
}

func topK(s *step) []value {
	shape, k := s.shape(0), exactly(s.integer("k", 0))
	if s.has(1) {
		k = s.sizes(1)[0]
	}
	axis := s.axis(-1, len(shape))
	across(shape[axis], k)
	shape[axis] = k
	return []value{shaped(shape...), shaped(shape...)}
}

func reduced(s *step, shape []size, axes []int) value {
	var kept []size
	for axis, length := range shape {
		switch {
		case !slices.Contains(axes, axis):
			kept = append(kept, length)
		case s.integer("keepdims", 1) != 0:
			kept = append(kept, one)
		}
	}
	return shaped(kept...)
}

func reduce(s *step) []value {
	shape, axes := s.shape(0), s.list("axes", 1)
	if len(axes) == 0 && s.integer("noop_with_empty_axes", 0) != 0 {
		return only(shape...)
	} else if len(axes) == 0 {
		axes = nil
	}
	return []value{reduced(s, shape, chosenAxes(axes, len(shape), len(shape)))}
}

func argExtreme(s *step) []value {
	shape := s.shape(0)
	axis := s.axis(0, len(shape))
	result := reduced(s, shape, []int{axis})
	result.index = index{most: shape[axis].n - 1, bounded: shape[axis].known}
	return []value{result}
}

func cumulative(s *step) []value {
	shape := s.shape(0)
	across(shape[axisOf(s.sizes(1)[0], len(shape))])
	return only(shape...)
}

func triangle(s *step) []value {
	shape := s.shape(0)
	across(shape[len(shape)-2:]...)
	return only(shape...)
}

func alongAxis(s *step) []value {
	shape := s.shape(0)
	across(shape[s.axis(-1, len(shape))])
	return only(shape...)
}

// fromAxis is an operator that takes an axis and all later ones together.
func fromAxis(usual int64) rule {
	return func(s *step) []value {
		shape := s.shape(0)
		across(shape[s.axis(usual, len(shape)):]...)
		return only(shape...)
	}
}

func softmax(s *step) []value {
	if s.flow.opset < 13 {
		return fromAxis(1)(s)
	}
	return alongAxis(s)
}

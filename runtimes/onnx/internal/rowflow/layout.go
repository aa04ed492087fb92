package rowflow

import "slices"

func constantNode(s *step) []value {
	switch attribute := s.node.Attribute[0]; attribute.GetName() {
	case "value":
		return []value{constant(attribute.GetT())}
	case "value_int":
		return []value{shaped().withItems([]size{exactly(attribute.GetI())})}
	case "value_ints":
		return []value{listOf(integers(attribute.GetInts()))}
	case "value_float", "value_string":
		return only()
	case "value_floats", "value_strings":
		return only(exactly(int64(len(attribute.GetFloats()) + len(attribute.GetStrings()))))
	}
	return nil
}

func listOf(items []size) value { return shaped(exactly(int64(len(items)))).withItems(items) }

func constantOfShape(s *step) []value {
	result := shaped(s.sizes(0)...)
	if fill := constant(s.attribute("value").GetT()).items; len(fill) == 1 && result.elements() != nil {
		result = result.withItems(slices.Repeat(fill, len(result.elements())))
	}
	return []value{result}
}

func shapeOf(s *step) []value {
	shape := s.take(0, useShapeOnly).shape
	rank := int64(len(shape))
	return []value{listOf(shape[clamp(s.integer("start", 0), rank):clamp(s.integer("end", rank), rank)])}
}

// clamp reads a bound of a slice that runs forwards.
func clamp(bound, length int64) int64 {
	if bound < 0 {
		bound += length
	}
	return min(max(bound, 0), length)
}

func numberRange(s *step) []value {
	start, limit, delta := s.sizes(0)[0], s.sizes(1)[0], s.sizes(2)[0]
	if start == exactly(0) && limit == rowCount && delta == one {
		return []value{{shape: []size{rowCount}, ranked: true, index: index{stride: 1, bounded: true}}}
	}
	stopIf(start.perRow || limit.perRow || delta.perRow, countsRows)
	if !start.known || !limit.known || delta != one {
		return only(size{})
	}
	result := shaped(exactly(max(limit.n-start.n, 0)))
	result.index = index{most: limit.n - 1, bounded: start.n >= 0}
	return []value{result}
}

func reshape(s *step) []value {
	v, shape := s.moved(0), s.sizes(1)
	for i := range shape {
		if shape[i] == exactly(0) && s.integer("allowzero", 0) == 0 {
			shape[i] = v.shape[i]
		}
	}
	if at := slices.Index(shape, exactly(-1)); at >= 0 {
		shape[at] = one
		shape[at] = remainder(v.shape, product(shape...))
	}
	return relaid(s, v, shape)
}

// remainder is what -1 stands for in a new shape whose other sizes multiply to rest.
func remainder(shape []size, rest size) size {
	total := product(shape...)
	stopIf(rest.perRow && !total.perRow, countsRows)
	if total.perRow && !rest.perRow {
		// Each row must fill whole steps of that axis, whatever the unknown sizes are.
		known := product(slices.DeleteFunc(slices.Clone(shape), func(s size) bool { return !s.known })...)
		stopIf(known.n%required(rest) != 0, mixesRows)
		return size{n: total.n / rest.n, known: total.known, perRow: true}
	}
	if !total.known || !rest.known || rest.n == 0 {
		return size{}
	}
	return exactly(total.n / rest.n)
}

// relaid gives the elements a new shape, in which the rows must still lie along one axis.
func relaid(s *step, v value, shape []size) []value {
	result := v.reshaped(shape)
	from, to := v.rowAxis(), result.rowAxis()
	if from < 0 {
		stopIf(to >= 0, countsRows)
		return []value{result}
	}
	stopIf(to < 0, mixesRows)
	passes, outside := required(product(v.shape[:from]...))*(v.repeats+1), required(product(shape[:to]...))
	stopIf(passes%outside != 0, mixesRows)
	inside := passes / outside
	stopIf(inside > 1 && (!shape[to].known || shape[to].n%inside != 0), mixesRows)
	s.ownLayout, result.repeats = true, inside-1
	return []value{result}
}

func flatten(s *step) []value {
	v := s.take(0, useRows|useCount|usePosition|usePadding)
	axis := s.axis(1, len(v.shape))
	stopIf(v.padding != nil && axis == len(v.shape), readsPadding)
	return relaid(s, v, []size{product(v.shape[:axis]...), product(v.shape[axis:]...)})
}

func squeeze(s *step) []value {
	v := s.moved(0)
	axes := axesOf(s.list("axes", 1), len(v.shape))
	var shape []size
	for axis, length := range v.shape {
		// With no axes given, a lone row loses its axis and a batch does not.
		if dropped := slices.Contains(axes, axis) || axes == nil && required(length) == 1; !dropped {
			shape = append(shape, length)
		}
	}
	return []value{v.reshaped(shape)}
}

func unsqueeze(s *step) []value {
	v, axes := s.moved(0), s.list("axes", 1)
	shape := slices.Clone(v.shape)
	for _, axis := range slices.Sorted(slices.Values(axesOf(axes, len(shape)+len(axes)))) {
		shape = slices.Insert(shape, axis, one)
	}
	return []value{v.reshaped(shape)}
}

func transpose(s *step) []value {
	v := s.take(0, useRows|usePosition)
	shape := slices.Clone(v.shape)
	slices.Reverse(shape)
	for to, from := range s.attribute("perm").GetInts() {
		shape[to] = v.shape[from]
	}
	v.items = nil
	return []value{v.reshaped(shape)}
}

func expand(s *step) []value {
	v := s.take(0, useRows|usePosition)
	v.items = nil
	return []value{v.reshaped(broadcast(v.shape, s.sizes(1)))}
}

func tile(s *step) []value {
	shape := s.shape(0)
	for axis, times := range s.sizes(1) {
		if times != one {
			across(shape[axis])
			stopIf(times.perRow && shape[axis] != one, countsRows)
			shape[axis] = product(shape[axis], times)
		}
	}
	return only(shape...)
}

// chosenAxes are those of a list, or else the first count.
func chosenAxes(list []size, count, rank int) []int {
	axes := axesOf(list, rank)
	for axis := 0; list == nil && axis < count; axis++ {
		axes = append(axes, axis)
	}
	return axes
}

func pad(s *step) []value {
	shape, pads := s.shape(0), s.list("pads", 1)
	stopIf(pads == nil, notKnown)
	axes := chosenAxes(s.list("axes", 3), len(shape), len(shape))
	for i, axis := range axes {
		if added := calculate("Add", pads[i], pads[len(axes)+i]); pads[i] != exactly(0) || added != exactly(0) {
			across(shape[axis])
			shape[axis] = calculate("Add", shape[axis], added)
		}
	}
	return only(shape...)
}

func resize(s *step) []value {
	shape := s.shape(0)
	stopIf(string(s.attribute("coordinate_transformation_mode").GetS()) == "tf_crop_and_resize", notKnown)
	axes := chosenAxes(s.list("axes", len(s.node.Input)), len(shape), len(shape))
	if s.has(3) {
		policy := string(s.attribute("keep_aspect_ratio_policy").GetS())
		stopIf(policy != "" && policy != "stretch", notKnown)
		for i, length := range s.sizes(3) {
			if length != shape[axes[i]] {
				across(length, shape[axes[i]])
			}
			shape[axes[i]] = length
		}
		return only(shape...)
	}
	stopIf(len(s.node.Input) < 2, notKnown)
	for i, scale := range s.sizes(min(len(s.node.Input)-1, 2)) {
		if scale != one {
			across(scale, shape[axes[i]])
			shape[axes[i]] = product(shape[axes[i]], scale)
		}
	}
	return only(shape...)
}

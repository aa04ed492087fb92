package rowflow

import "slices"

// branch holds both ways to the same standard, since sizes that vary may choose either.
func branch(s *step) []value {
	stopIf(s.peek(0).hasRows(), mixesRows)
	s.ownLayout = true
	taken, other := s.flow.enter(s.attribute("then_branch").GetG(), nil), s.flow.enter(s.attribute("else_branch").GetG(), nil)
	condition := s.peek(0).elements()[0]
	if condition == exactly(0) {
		taken, other = other, taken
	}
	for i, v := range taken {
		// PyTorch's squeeze asks whether a size is 1, and its branches differ in rank.
		if condition.known && v.flaw == nil && len(v.shape) != len(other[i].shape) && v.rowAxis() == other[i].rowAxis() {
			other[i].shape = v.shape
		}
		taken[i] = either(v, other[i])
	}
	return taken
}

// either is what holds of both values.
func either(a, b value) value {
	switch {
	case a.flaw != nil:
		return a
	case b.flaw != nil:
		return b
	case !a.dependsOnBatch() && !b.dependsOnBatch() && (!a.ranked || !b.ranked || len(a.shape) != len(b.shape)):
		return value{}
	}
	stopIf(a.countsRows() || b.countsRows(), countsRows)
	stopIf(a.padding != nil || b.padding != nil, readsPadding)
	stopIf(len(a.shape) != len(b.shape) || a.repeats != b.repeats, notKnown)
	result := value{shape: slices.Clone(a.shape), ranked: true, repeats: a.repeats}
	for axis, length := range b.shape {
		if length != a.shape[axis] {
			across(length, a.shape[axis])
			result.shape[axis] = size{}
		}
	}
	if a.index.readsPosition() || b.index.readsPosition() {
		result.index = anyPosition
	}
	return result
}

// repeat follows a body until what is known of its state no longer changes. The
// body takes before, the state and after, and gives the state and its other outputs.
func repeat(s *step, before, state, after []value) (final, others []value) {
	s.ownLayout = true
	same := func(a, b value) bool {
		return a.ranked == b.ranked && slices.Equal(a.shape, b.shape) && a.index == b.index && a.items == nil && (a.flaw == nil) == (b.flaw == nil)
	}
	// Each pass takes as long as the body is, and those of nested bodies multiply.
	const maxPasses, maxLoops = 4, 4
	inside := *s.flow
	inside.loops++
	stopIf(inside.loops > maxLoops, notKnown)
	for range maxPasses {
		outputs := inside.enter(s.attribute("body").GetG(), slices.Concat(before, state, after))
		next := make([]value, len(state))
		for i := range state {
			next[i] = either(state[i], outputs[i])
		}
		if slices.EqualFunc(state, next, same) {
			return state, outputs[len(state):]
		}
		state = next
	}
	stop(notKnown)
	return nil, nil
}

// stacked is a body's output from every turn.
func stacked(v value, axis int64, turns size) value {
	stopIf(v.countsRows(), countsRows)
	if v.ranked {
		v.items = nil
		v = v.reshaped(slices.Insert(slices.Clone(v.shape), axisOf(exactly(axis), len(v.shape)+1), turns))
	}
	return v
}

func loop(s *step) []value {
	state := []value{s.peek(1)}
	for i := 2; i < len(s.node.Input); i++ {
		state = append(state, s.moved(i))
	}
	state, others := repeat(s, only(), state, nil)
	// All rows take as many turns as the condition says.
	stopIf(state[0].dependsOnBatch(), mixesRows)
	for _, v := range others {
		state = append(state, stacked(v, 0, size{}))
	}
	return state[1:]
}

func scan(s *step) []value {
	stopIf(s.flow.opset < 9, notKnown)
	var state, elements []value
	var turns size
	for i := range s.node.Input {
		v := s.moved(i)
		if i < len(s.node.Input)-int(s.integer("num_scan_inputs", 0)) {
			state = append(state, v)
			continue
		}
		stopIf(v.countsRows(), countsRows)
		axis := axisOf(exactly(s.integerAt("scan_input_axes", len(elements), 0)), len(v.shape))
		turns, v.items = v.shape[axis], nil
		across(turns)
		elements = append(elements, v.reshaped(slices.Delete(slices.Clone(v.shape), axis, axis+1)))
	}
	state, others := repeat(s, nil, state, elements)
	for i, v := range others {
		state = append(state, stacked(v, s.integerAt("scan_output_axes", i, 0), turns))
	}
	return state
}

package rowflow

import (
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// fault ends a rule, and completes a sentence about its node.
type fault string

const (
	mixesRows    fault = "works across the rows"
	pairsRows    fault = "pairs each row with the others"
	countsRows   fault = "depends on how many rows there are"
	readsRows    fault = "takes a shape, a position or a weight from the rows' values"
	readsPadding fault = "reads tokens that are padded to the longest row"
	dropsRows    fault = "gives a shape that depends on the rows' values"
	sharesScale  fault = "takes its scale from the whole batch (set batch_quantized to accept that)"
	notKnown     fault = "is not known to keep the rows apart"
)

// stop unwinds to step.run, so that a rule reads as the operator's definition.
func stop(f fault) { panic(f) }

func stopIf(condition bool, f fault) {
	if condition {
		stop(f)
	}
}

// rule gives a node's outputs. Any that it leaves out have a flaw.
type rule func(*step) []value

// step is one node under its rule. An input may depend on the batch only in
// the way that the rule asks for it, so one that a rule overlooks is a flaw.
type step struct {
	flow *Flow
	node *onnxpb.Node
	uses map[int]use
	// ownLayout says that the rule has placed the outputs' rows itself.
	ownLayout bool
}

type use uint8

const (
	useRows use = 1 << iota
	useCount
	usePosition
	usePadding
	useShapeOnly
)

func (s *step) run() (results []value) {
	var inputs []value
	for _, name := range namesRead(s.node) {
		inputs = append(inputs, s.flow.values[name])
	}
	var flaw error
	if at := slices.IndexFunc(inputs, func(v value) bool { return v.flaw != nil }); at >= 0 {
		flaw = inputs[at].flaw
	} else {
		var f fault
		if results, f = s.apply(); slices.ContainsFunc(inputs, value.dependsOnBatch) && len(results) < len(s.node.Output) {
			flaw = fmt.Errorf("%s %s", s.describe(), f)
		}
	}
	for len(results) < len(s.node.Output) {
		results = append(results, value{flaw: flaw})
	}
	return results[:len(s.node.Output)]
}

func (s *step) describe() string {
	if name := s.node.GetName(); name != "" {
		return fmt.Sprintf("%s (node %.80q)", s.node.GetOpType(), name)
	}
	return fmt.Sprintf("%s (to %.80q)", s.node.GetOpType(), s.node.Output[0])
}

// apply also says what is wrong with the outputs that it leaves out.
func (s *step) apply() (results []value, f fault) {
	// ONNX Runtime has not checked the graph yet, so a rule may index past an
	// input's rank. That too only means that the node cannot be followed.
	defer func() {
		if cause := recover(); cause != nil {
			results, f = nil, notKnown
			if known, isFault := cause.(fault); isFault {
				f = known
			}
		}
	}()
	s.uses = map[int]use{}
	follow := ruleFor(s.node)
	stopIf(follow == nil, notKnown)
	results = follow(s)
	s.check(results)
	return results, notKnown
}

// check holds the rule to what it asked for, and hands the rows' layout on.
func (s *step) check(results []value) {
	var carriers []value
	readsPosition := false
	for i := range s.node.Input {
		v, used := s.peek(i), s.uses[i]
		stopIf(v.padding != nil && used&usePadding == 0, readsPadding)
		if used&useShapeOnly != 0 {
			continue
		}
		stopIf(v.countsRows() && used&useCount == 0, countsRows)
		if v.hasRows() {
			stopIf(used&useRows == 0, readsRows)
			carriers = append(carriers, v)
			stopIf(v.repeats != carriers[0].repeats, mixesRows)
			readsPosition = readsPosition || v.index.readsPosition() && used&usePosition == 0
		}
	}
	for i := range results {
		v := &results[i]
		stopIf(slices.ContainsFunc(v.shape[v.rowAxis()+1:], isPerRow), pairsRows)
		stopIf(v.hasRows() && v.countsRows(), countsRows)
		if len(carriers) > 0 && !s.ownLayout {
			stopIf(!v.hasRows(), mixesRows)
			v.repeats = carriers[0].repeats
		}
		if readsPosition {
			v.index = anyPosition
		}
	}
}

func (s *step) has(i int) bool { return i < len(s.node.Input) && s.node.Input[i] != "" }

// peek is an input that is the same for every batch, unless take says otherwise.
func (s *step) peek(i int) value {
	if !s.has(i) {
		return shaped()
	}
	return s.flow.values[s.node.Input[i]]
}

func (s *step) take(i int, u use) value {
	s.uses[i] |= u
	v := s.peek(i)
	stopIf(!v.ranked, notKnown)
	return v
}

// shape is that of an input that may have rows. The rule may change it.
func (s *step) shape(i int) []size { return slices.Clone(s.take(i, useRows).shape) }

// moved is an input whose elements the rule only rearranges.
func (s *step) moved(i int) value { return s.take(i, useRows|useCount|usePosition) }

// sizes are the elements of an input that may count rows.
func (s *step) sizes(i int) []size {
	v := s.take(i, useCount)
	stopIf(v.hasRows(), dropsRows)
	stopIf(v.elements() == nil, notKnown)
	return slices.Clone(v.elements())
}

// list is an attribute that later operator sets made the input i. It is nil if absent.
func (s *step) list(name string, i int) []size {
	if s.has(i) {
		return s.sizes(i)
	}
	if numbers := s.attribute(name).GetInts(); numbers != nil {
		return integers(numbers)
	}
	return nil
}

func (s *step) attribute(name string) *onnxpb.Attribute {
	if at := slices.IndexFunc(s.node.Attribute, func(a *onnxpb.Attribute) bool { return a.GetName() == name }); at >= 0 {
		return s.node.Attribute[at]
	}
	return nil
}

func (s *step) integer(name string, otherwise int64) int64 {
	if attribute := s.attribute(name); attribute != nil {
		return attribute.GetI()
	}
	return otherwise
}

func (s *step) integerAt(name string, at int, otherwise int64) int64 {
	if numbers := s.attribute(name).GetInts(); at < len(numbers) {
		return numbers[at]
	}
	return otherwise
}

func (s *step) axis(otherwise int64, rank int) int {
	return axisOf(exactly(s.integer("axis", otherwise)), rank)
}

func axisOf(axis size, rank int) int {
	n := required(axis)
	if n < 0 {
		n += int64(rank)
	}
	return int(n)
}

func axesOf(axes []size, rank int) (resolved []int) {
	for _, axis := range axes {
		resolved = append(resolved, axisOf(axis, rank))
	}
	return resolved
}

// required is a number without which the node cannot be followed.
func required(s size) int64 {
	stopIf(s.perRow, countsRows)
	stopIf(!s.known, notKnown)
	return s.n
}

// across says that the operator combines elements along these axes.
func across(sizes ...size) { stopIf(slices.ContainsFunc(sizes, isPerRow), mixesRows) }

func only(shape ...size) []value { return []value{shaped(shape...)} }

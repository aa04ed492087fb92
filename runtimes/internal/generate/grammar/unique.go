package grammar

import (
	"slices"
	"strings"
)

// uniqueItems is an array whose items all differ, if that can be enforced.
func (c *schemaCompiler) uniqueItems(k keywords, size count) (_ nodeID, isEnforced bool) {
	if items, listed := c.listedItems(k); listed {
		return c.listedSet(items, size), true
	}
	// A model that repeats itself is made to write on, which only a strict schema is worth.
	q := c.braces.strings[0]
	if c.isLenient() || !q.escapes && !strings.HasPrefix(q.mark, specialMark) {
		return never, false
	}
	var forks []nodeID
	for _, item := range c.cases(c.itemSchemas(k, 0)...) {
		c.spend(item.size())
		if item.intendedTypes() != texts || len(item.all("enum", "const")) > 0 {
			return never, false
		}
		shape := c.stringShape(item)
		if !c.isEndless(shape) {
			return never, false
		}
		forks = append(forks, c.string(shape, []quoting{q}))
	}
	return c.setOfStrings(c.either(forks...), size), true
}

// isEndless reports whether each string can be made longer, so that one that would repeat another is no dead end.
func (b *builder) isEndless(shape stringShape) bool {
	distances := shape.language.distances()
	for i, p := range shape.language {
		b.spend(1 + len(p.edges))
		if distances[i] != unbounded && !slices.ContainsFunc(p.edges, func(e edge) bool { return distances[e.to] != unbounded }) {
			return false
		}
	}
	return shape.length.room == unbounded
}

// setOfStrings leaves it to [automaton.read] to compare the items.
func (c *schemaCompiler) setOfStrings(rule nodeID, size count) nodeID {
	c.hasSets = true
	each, loop := &gate{}, c.placeholder()
	item := c.call(rule, c.add(node{op: opEvent, event: itemEnded, next: loop}))
	c.define(loop, c.tick(each, c.comma(item)), c.arrayEnd())
	return c.brackets(size, c.add(node{op: opEvent, event: setBegan, next: c.tick(each, item)}))
}

// listedItems has a rule for each distinct value that an item may have, if those are few.
func (c *schemaCompiler) listedItems(k keywords) (items []nodeID, listed bool) {
	seen := map[string]bool{}
	for _, item := range c.cases(c.itemSchemas(k, 0)...) {
		literals, listed := c.literals(item)
		if !listed || len(literals) > maxMarks {
			return nil, false
		}
		for _, literal := range literals {
			if rule := c.constant(literal, c.braces.strings, done); rule != never && !seen[c.identity(literal)] {
				seen[c.identity(literal)], items = true, append(items, rule)
			}
		}
	}
	return items, len(items) <= maxMarks
}

// listedSet is an array that has each item at most once.
func (c *schemaCompiler) listedSet(items []nodeID, size count) nodeID {
	if int(size.need) > len(items) {
		return never
	}
	each, loop, comma := &gate{}, c.placeholder(), c.comma(done)
	for i, item := range items {
		items[i] = c.call(item, loop)
	}
	first, later := c.eachOnce(items, comma)
	c.define(loop, c.tick(each, later), c.arrayEnd())
	return c.brackets(size, c.tick(each, first))
}

// eachOnce goes on at any start that it has not taken yet: as the first, and after a separator.
// Start i sets mark i.
func (b *builder) eachOnce(starts []nodeID, separator nodeID) (first, later nodeID) {
	var firsts, laters []nodeID
	for i, start := range starts {
		mark := &gate{marks: 1 << i}
		firsts = append(firsts, b.add(node{op: opMark, gate: mark, next: start}))
		laters = append(laters, b.add(node{op: opMark, gate: mark, next: b.call(separator, start)}))
	}
	return b.either(firsts...), b.either(laters...)
}

package grammar

import (
	"encoding/binary"
	"regexp/syntax"
)

// Package syntax has no lookahead, so respell writes one as a group with one of these names.
const (
	aheadGroup    = "ortserve_ahead"
	notAheadGroup = "ortserve_not_ahead"
)

// lookaheads runs an automaton for each lookahead of a pattern, beside the pattern's own.
type lookaheads struct {
	*builder
	// groups are by the operand of the instruction that opens them.
	groups map[uint32]syntax.Regexp
	// places holds all the automata, which are deterministic.
	places  language
	isStuck []bool
	starts  map[lookaheadStart]int
}

type lookaheadStart struct {
	group   uint32
	atStart bool
}

// promises are places from which the rest of the text must be accepted: in order, and four bytes each.
type promises string

func (p promises) first() (at int, rest promises) {
	return int(binary.BigEndian.Uint32([]byte(p[:4]))), p[4:]
}

// newLookaheads takes them out of the tree, where each leaves an empty group.
func (b *builder) newLookaheads(tree *syntax.Regexp) *lookaheads {
	a := &lookaheads{builder: b, groups: map[uint32]syntax.Regexp{}, starts: map[lookaheadStart]int{}}
	a.extract(tree)
	return a
}

func (a *lookaheads) extract(tree *syntax.Regexp) {
	for _, sub := range tree.Sub {
		a.extract(sub)
	}
	if tree.Name == aheadGroup || tree.Name == notAheadGroup {
		a.groups[uint32(2*tree.Cap)] = *tree
		tree.Sub = []*syntax.Regexp{{Op: syntax.OpEmptyMatch}}
	}
}

// enter adds the promise of a group, if that is a lookahead.
func (a *lookaheads) enter(pending promises, operand uint32, atStart bool) promises {
	group, isLookahead := a.groups[operand]
	if !isLookahead {
		return pending
	}
	key := lookaheadStart{operand, atStart}
	if _, known := a.starts[key]; !known {
		l := a.languageOf(concat(group.Sub[0], anyText), a, atStart)
		if group.Name == notAheadGroup {
			l = a.complement(l)
		} else {
			l = a.deterministic(l)
		}
		a.starts[key] = len(a.places)
		for i, distance := range l.distances() {
			for j := range l[i].edges {
				l[i].edges[j].to += a.starts[key]
			}
			a.places, a.isStuck = append(a.places, l[i]), append(a.isStuck, distance == unbounded)
		}
	}
	return a.with(pending, a.starts[key])
}

func (a *lookaheads) with(pending promises, at int) promises {
	if a.spend(1 + len(pending)/4); a.places.acceptsAll(at) {
		return pending
	}
	added, i := promises(binary.BigEndian.AppendUint32(nil, uint32(at))), 0
	for i < len(pending) && pending[i:i+4] < added {
		i += 4
	}
	if i < len(pending) && pending[i:i+4] == added {
		return pending
	}
	return pending[:i] + added + pending[i:]
}

// areKept reports whether the text may end.
func (a *lookaheads) areKept(pending promises) bool {
	for pending != "" {
		var at int
		if at, pending = pending.first(); !a.places[at].accepts {
			return false
		}
	}
	return true
}

// step splits a class by where its characters take the promises, and adds those places to moved.
func (a *lookaheads) step(c *class, pending, moved promises, visit func(*class, promises)) {
	if pending == "" {
		visit(c, moved)
		return
	}
	at, rest := pending.first()
	for _, e := range a.places[at].edges {
		a.spend(1 + (len(c.ranges)+len(e.class.ranges))/4)
		if common := c.intersect(e.class); len(common.ranges) > 0 && !a.isStuck[e.to] {
			a.step(a.canonical(common), rest, a.with(moved, e.to), visit)
		}
	}
}

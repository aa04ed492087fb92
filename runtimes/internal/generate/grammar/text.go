package grammar

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// gates say for each place with which counts the string can still end within
// its length. Without them, a pattern could lead where only a longer string ends.
func (b *builder) gates(l language, length count) []gate {
	gates := make([]gate, len(l))
	for i, distance := range l.distances() {
		b.spend(1 + len(l[i].edges))
		gates[i].rest = distance
	}
	if length.need == 0 || &l[0] == &anyString[0] {
		return gates
	}
	spare := length.room
	if spare != unbounded {
		spare -= length.need
	}
	for i := range gates {
		b.spend((1 + len(l[i].edges)) * int(length.need))
		gates[i].viable = make([]bool, length.need+1)
		gates[i].viable[0] = true // rest decides.
	}
	endsInTime := func(at int, need int32) bool {
		return gates[at].viable[need] && gates[at].rest != unbounded && (need > 0 || gates[at].rest <= spare)
	}
	for need := int32(1); need <= length.need; need++ {
		for i, p := range l {
			gates[i].viable[need] = slices.ContainsFunc(p.edges, func(e edge) bool { return endsInTime(e.to, need-1) })
		}
	}
	for i := range gates {
		if !slices.Contains(gates[i].viable, false) {
			gates[i].viable = nil
		}
	}
	return gates
}

// text is the rule for a string of l with so many characters.
func (b *builder) text(l language, length count, q quoting) nodeID {
	if length.need > length.room {
		return never
	} else if q.end != "" {
		l = b.intersection(l, b.lacking(q.forbidden()))
	}
	gates := b.gates(l, length)
	if first := gates[0]; first.rest > length.room || first.viable != nil && !first.viable[length.need] {
		return never
	}
	end, places := b.enough(b.markup(q.mark, done)), make([]nodeID, len(l))
	for i := range l {
		places[i] = b.placeholder()
	}
	// A token that ends the string would be taken for one that is too long.
	free := make([]bool, len(l))
	closer, _ := utf8.DecodeRuneInString(cmp.Or(q.mark, q.end))
	if length.room == unbounded || strings.HasPrefix(q.end, specialMark) || !plainCharacters.has(closer) {
		free = b.freePlaces(l, gates, length)
	}
	built := map[edge]nodeID{}
	for i, p := range l {
		var forks []nodeID
		if p.accepts {
			forks = append(forks, end)
		}
		for _, e := range p.edges {
			if _, known := built[e]; !known && gates[e.to].rest != unbounded {
				if built[e] = b.character(spelling{e.class, q}, places[e.to]); length != uncounted {
					built[e] = b.tick(&gates[e.to], built[e])
				}
			}
			forks = append(forks, built[e])
		}
		start := b.either(forks...)
		if b.takesPlainText(p, free) {
			start = b.add(node{op: opAnyText, next: start})
		}
		b.define(places[i], start)
	}
	return b.limit(length, b.markup(q.mark, places[0]))
}

// freePlaces are those that any plain text may follow, for as long as there is room.
func (b *builder) freePlaces(l language, gates []gate, length count) []bool {
	free := make([]bool, len(l))
	for i, p := range l {
		free[i] = p.accepts || length == uncounted && gates[i].rest != unbounded
	}
	for changed := true; changed; {
		changed = false
		for i, p := range slices.Backward(l) {
			if b.spend(1); free[i] && !b.takesPlainText(p, free) {
				free[i], changed = false, true
			}
		}
	}
	return free
}

func (b *builder) takesPlainText(p place, free []bool) bool {
	// Few places take the last character, and those that do not need no closer look.
	if !slices.ContainsFunc(p.edges, func(e edge) bool { return free[e.to] && e.class.has(utf8.MaxRune) }) {
		return false
	}
	var taken []runeRange
	for _, e := range p.edges {
		if free[e.to] {
			taken = append(taken, e.class.ranges...)
		}
	}
	b.spend(len(taken))
	return newClass(taken...).covers(plainCharacters)
}

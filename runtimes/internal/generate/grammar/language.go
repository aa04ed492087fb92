package grammar

import "slices"

// language is a set of strings, as a nondeterministic automaton over
// characters that starts at its first place.
type language []place

type place struct {
	edges   []edge
	accepts bool
}

type edge struct {
	class *class
	to    int
}

var anyString = language{{edges: []edge{{anyCharacter, 0}}, accepts: true}}

// wordTrie is the language of exactly these words.
func (b *builder) wordTrie(words []string) language {
	type step struct {
		from int
		char rune
	}
	l, children := language{{}}, map[step]int{}
	for _, word := range words {
		b.spend(1 + 16*len(word))
		at := 0
		for _, char := range word {
			if children[step{at, char}] == 0 {
				children[step{at, char}] = len(l)
				l[at].edges = append(l[at].edges, edge{newClass(runeRange{char, char}), len(l)})
				l = append(l, place{})
			}
			at = children[step{at, char}]
		}
		l[at].accepts = true
	}
	return l
}

// allBut is the language of every string other than these words.
func (b *builder) allBut(words []string) language {
	if len(words) == 0 {
		return anyString
	}
	l := b.wordTrie(words)
	others := map[runeRange]*class{}
	for i := range l {
		var taken []runeRange
		for _, e := range l[i].edges {
			taken = append(taken, e.class.ranges...)
		}
		rest := anyCharacter.without(newClass(taken...))
		if len(taken) == 1 { // Most places, which can share their class and so its rule.
			if others[taken[0]] == nil {
				others[taken[0]] = rest
			}
			rest = others[taken[0]]
		}
		l[i] = place{edges: append(l[i].edges, edge{rest, len(l)}), accepts: !l[i].accepts}
	}
	return append(l, place{edges: []edge{{anyCharacter, len(l)}}, accepts: true})
}

func (b *builder) intersection(x, y language) language {
	if &x[0] == &anyString[0] {
		return y
	} else if &y[0] == &anyString[0] {
		return x
	}
	var l language
	pairs, index, classes := [][2]int{{}}, map[[2]int]int{{}: 0}, map[[2]*class]*class{}
	for len(l) < len(pairs) {
		p, q := x[pairs[len(l)][0]], y[pairs[len(l)][1]]
		b.spend(8 + len(p.edges)*len(q.edges))
		both := place{accepts: p.accepts && q.accepts}
		for _, e := range p.edges {
			for _, f := range q.edges {
				common := classes[[2]*class{e.class, f.class}]
				if common == nil {
					b.spend(len(e.class.ranges) + len(f.class.ranges))
					common = e.class.intersect(f.class)
					classes[[2]*class{e.class, f.class}] = common
				}
				if len(common.ranges) == 0 {
					continue
				}
				to := [2]int{e.to, f.to}
				if _, known := index[to]; !known {
					index[to], pairs = len(pairs), append(pairs, to)
				}
				both.edges = append(both.edges, edge{common, index[to]})
			}
		}
		l = append(l, both)
	}
	return l
}

func (b *builder) matches(l language, text string) bool {
	places := []int{0}
	for _, char := range text {
		var next []int
		for _, at := range places {
			b.spend(1 + len(l[at].edges))
			for _, e := range l[at].edges {
				if e.class.has(char) {
					next = append(next, e.to)
				}
			}
		}
		slices.Sort(next)
		places = slices.Compact(next)
	}
	return slices.ContainsFunc(places, func(at int) bool { return l[at].accepts })
}

// distances are the fewest characters from each place to the end, or unbounded.
func (l language) distances() []int32 {
	distances, sources := make([]int32, len(l)), make([][]int, len(l))
	var queue []int
	for i, p := range l {
		if distances[i] = unbounded; p.accepts {
			distances[i], queue = 0, append(queue, i)
		}
		for _, e := range p.edges {
			sources[e.to] = append(sources[e.to], i)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, source := range sources[queue[0]] {
			if distances[source] == unbounded {
				distances[source], queue = distances[queue[0]]+1, append(queue, source)
			}
		}
	}
	return distances
}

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

// text is the rule for a string of l with so many characters, bare or in JSON's quotes.
func (b *builder) text(l language, length count, quoted bool) nodeID {
	if length.need > length.room {
		return never
	}
	gates := b.gates(l, length)
	if first := gates[0]; first.rest > length.room || first.viable != nil && !first.viable[length.need] {
		return never
	}
	quote := ""
	if quoted {
		quote = `"`
	}
	end := b.enough(b.literal(quote, done))
	places, loops := make([]nodeID, len(l)), make([]bool, len(l))
	for i, p := range l {
		places[i] = b.placeholder()
		loops[i] = p.accepts && slices.ContainsFunc(p.edges, func(e edge) bool { return e.to == i && e.class.covers(plainCharacters) })
	}
	built := map[edge]nodeID{}
	for i, p := range l {
		var forks []nodeID
		if p.accepts {
			forks = append(forks, end)
		}
		for _, e := range p.edges {
			if _, known := built[e]; !known && gates[e.to].rest != unbounded {
				if built[e] = b.character(spelling{e.class, quoted}, places[e.to]); length != uncounted {
					built[e] = b.tick(&gates[e.to], built[e])
				}
			}
			forks = append(forks, built[e])
		}
		start := b.either(forks...)
		if slices.ContainsFunc(p.edges, func(e edge) bool { return loops[e.to] && e.class.covers(plainCharacters) }) {
			start = b.add(node{op: opAnyText, next: start})
		}
		b.define(places[i], start)
	}
	return b.limit(length, b.literal(quote, places[0]))
}

package grammar

import (
	"fmt"
	"slices"
)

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
	for i := range l {
		var taken []runeRange
		for _, e := range l[i].edges {
			taken = append(taken, e.class.ranges...)
		}
		rest := b.canonical(anyCharacter.without(newClass(taken...)))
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
					common = b.canonical(e.class.intersect(f.class))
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

// deterministic has, at each place, exactly one edge for each character.
func (b *builder) deterministic(l language) (result language) {
	type part struct {
		class *class
		to    []int
	}
	sets, index := [][]int{{0}}, map[string]int{"[0]": 0}
	for len(result) < len(sets) {
		var p place
		set, parts := sets[len(result)], []part{{class: anyCharacter}}
		if slices.ContainsFunc(set, l.acceptsAll) {
			result = append(result, place{[]edge{{anyCharacter, len(result)}}, true})
			continue
		}
		for _, at := range set {
			p.accepts = p.accepts || l[at].accepts
			for _, e := range l[at].edges {
				for i, old := range parts {
					b.spend(2 + len(old.class.ranges) + len(e.class.ranges) + len(old.to))
					if inside := old.class.intersect(e.class); len(inside.ranges) > 0 {
						parts[i] = part{inside, append(slices.Clip(old.to), e.to)}
						if outside := old.class.without(e.class); len(outside.ranges) > 0 {
							parts = append(parts, part{outside, old.to})
						}
					}
				}
			}
		}
		for _, part := range parts {
			to := slices.Compact(slices.Sorted(slices.Values(part.to)))
			key := fmt.Sprint(to)
			if _, known := index[key]; !known {
				b.spend(16)
				index[key], sets = len(sets), append(sets, to)
			}
			p.edges = append(p.edges, edge{b.canonical(part.class), index[key]})
		}
		result = append(result, p)
	}
	return result
}

// acceptsAll reports whether any text may follow a place. It errs towards false.
func (l language) acceptsAll(at int) bool {
	takesAll := func(at int, then func(to int) bool) bool {
		return l[at].accepts && slices.ContainsFunc(l[at].edges, func(e edge) bool { return e.class.covers(anyCharacter) && then(e.to) })
	}
	return takesAll(at, func(next int) bool { return takesAll(next, func(to int) bool { return to == next }) })
}

func (b *builder) complement(l language) language {
	l = b.deterministic(l)
	for i := range l {
		l[i].accepts = !l[i].accepts
	}
	return l
}

// lacking is the language of the strings that do not hold word.
func (b *builder) lacking(word string) language {
	l := b.wordTrie([]string{word})
	for _, at := range []int{0, len(l) - 1} {
		l[at].edges = append(l[at].edges, edge{anyCharacter, at})
	}
	return b.complement(l)
}

func (l language) isEmpty() bool { return l.distances()[0] == unbounded }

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

package grammar

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// Token is what one token adds to a text.
type Token struct {
	// Usable is false for special tokens, which appear only where a [Form] has them.
	Usable bool
	// Bytes may begin or end inside a character. Opening stands in for them at
	// the very start of a text, where some tokenizers drop a space. A special
	// token's Bytes are its text, if a form may have it.
	Bytes, Opening string
}

func (t Token) text(opening bool) string {
	switch {
	case !t.Usable:
		return Special(t.Bytes)
	case opening:
		return t.Opening
	default:
		return t.Bytes
	}
}

// vocabulary arranges tokens so that a mask need not try each by itself.
type vocabulary struct {
	tokens []Token
	// reach is the length of the longest token.
	reach int32
	// plain holds the tokens of whole plainCharacters, which are nearly all.
	// Inside free text they need no walk: plainUpTo lists them by characters.
	plain, others trie
	plainUpTo     []bitset
	// opening is nil if tokens mean the same at the start.
	opening trie
	// closers are the tokens that may end an item of a set.
	closers []int32
	// scratch has a *bitset in which to find a mask, since most turn out to be known.
	scratch sync.Pool
}

type bitset []uint64

func (s bitset) add(id int32)      { s[id/64] |= 1 << (id % 64) }
func (s bitset) remove(id int32)   { s[id/64] &^= 1 << (id % 64) }
func (s bitset) has(id int32) bool { return s[id/64]>>(id%64)&1 == 1 }

func (v *vocabulary) newBitset() bitset { return make(bitset, (len(v.tokens)+63)/64) }

type entry struct {
	text string
	id   int32
}

// maxPlainCharacters keeps plainUpTo short. The few longer tokens are walked.
const maxPlainCharacters = 32

func newVocabulary(tokens []Token) *vocabulary {
	v := &vocabulary{tokens: tokens, plainUpTo: make([]bitset, maxPlainCharacters+1)}
	v.scratch.New = func() any { return new(v.newBitset()) }
	for i := range v.plainUpTo {
		v.plainUpTo[i] = v.newBitset()
	}
	var plain, others, opening []entry
	opensAlike := true
	for id, token := range tokens {
		if token.Bytes == "" || strings.Contains(token.Bytes, specialMark) {
			continue
		} else if !token.Usable || strings.Contains(token.Bytes, `"`) {
			v.closers = append(v.closers, int32(id))
		}
		token.Bytes, token.Opening = token.text(false), token.text(true)
		e, characters := entry{token.Bytes, int32(id)}, utf8.RuneCountInString(token.Bytes)
		opening, opensAlike = append(opening, entry{token.Opening, e.id}), opensAlike && token.Opening == token.Bytes
		v.reach = max(v.reach, int32(len(token.Bytes)), int32(len(token.Opening)))
		if characters > maxPlainCharacters || !utf8.ValidString(e.text) || strings.ContainsFunc(e.text, func(r rune) bool { return !plainCharacters.has(r) }) {
			others = append(others, e)
			continue
		}
		plain = append(plain, e)
		for _, set := range v.plainUpTo[characters:] {
			set.add(e.id)
		}
	}
	if v.plain, v.others = newTrie(plain), newTrie(others); !opensAlike {
		v.opening = newTrie(opening)
	}
	return v
}

// trie lists its nodes in depth-first order, so that a walk is one pass with skips.
type trie []trieNode

type trieNode struct {
	char byte
	// depth is 0 for a token with no bytes.
	depth int32
	// token is -1 if none ends here. end is the index after the node's descendants.
	token, end int32
}

func newTrie(entries []entry) (t trie) {
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.text, b.text) })
	var path []int
	closeTo := func(depth int) {
		for ; len(path) > depth; path = path[:len(path)-1] {
			t[path[len(path)-1]].end = int32(len(t))
		}
	}
	previous := ""
	for _, e := range entries {
		if e.text == "" {
			t = append(t, trieNode{token: e.id})
			continue
		}
		// A token that repeats another's bytes gets a last node of its own.
		shared := 0
		for shared < min(len(previous), len(e.text)-1) && previous[shared] == e.text[shared] {
			shared++
		}
		closeTo(shared)
		for i := shared; i < len(e.text); i++ {
			path, t = append(path, len(t)), append(t, trieNode{char: e.text[i], depth: int32(i + 1), token: -1})
		}
		t[len(t)-1].token, previous = e.id, e.text
	}
	closeTo(0)
	return t
}

// walk adds the tokens that may follow start.
func (t trie) walk(a *automaton, start *state, allowed bitset, b *budget) {
	path := append(make([]*state, 0, maxPlainCharacters), start)
	for i := int32(0); int(i) < len(t); {
		n := &t[i]
		if n.depth > 0 {
			from := path[n.depth-1]
			next := from.next[a.classes[n.char]]
			if next == nil {
				next = a.step(from, n.char, b)
			}
			if next == stuck {
				i = n.end
				continue
			}
			path = append(path[:n.depth], next)
		}
		if i++; n.token >= 0 {
			allowed.add(n.token)
		}
	}
}

package tokenizer

import (
	"bytes"
	"slices"
	"strings"
)

// trie finds the tokens that a text begins with. Nodes are numbered breadth
// first from the root, 0, so a node's children are neighbours.
type trie struct {
	labels   []byte  // the byte that leads to each node
	children []int32 // node n's children are children[n] up to children[n+1]
	ids      []int32 // noToken where no token ends
	roots    [256]int32
}

func newTrie(ids map[string]int32) *trie {
	type entry struct {
		key string
		id  int32
	}
	entries := make([]entry, 0, len(ids))
	for key, id := range ids {
		if key != "" {
			entries = append(entries, entry{key, id})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.key, b.key) })

	t := &trie{labels: []byte{0}}
	level, nextLevel := [][]entry{entries}, [][]entry(nil) // per node, the keys that pass through it
	for depth := 0; len(level) > 0; depth++ {
		for _, keys := range level {
			id := noToken
			if len(keys) > 0 && len(keys[0].key) == depth {
				id, keys = keys[0].id, keys[1:]
			}
			t.ids, t.children = append(t.ids, id), append(t.children, int32(len(t.labels)))
			for len(keys) > 0 {
				label, n := keys[0].key[depth], 1
				for n < len(keys) && keys[n].key[depth] == label {
					n++
				}
				if depth == 0 {
					t.roots[label] = int32(len(t.labels))
				}
				t.labels, nextLevel, keys = append(t.labels, label), append(nextLevel, keys[:n]), keys[n:]
			}
		}
		level, nextLevel = nextLevel, level[:0]
	}
	t.children = append(t.children, int32(len(t.labels)))
	return t
}

func (t *trie) empty() bool { return len(t.labels) == 1 }

// child returns 0 when node has no child by that label.
func (t *trie) child(node int32, label byte) int32 {
	if node == 0 {
		return t.roots[label]
	}
	first := t.children[node]
	if i := bytes.IndexByte(t.labels[first:t.children[node+1]], label); i >= 0 {
		return first + int32(i)
	}
	return 0
}

// leadsOn reports whether some token starts with text.
func (t *trie) leadsOn(text []byte) bool {
	var node int32
	for _, b := range text {
		if node = t.child(node, b); node == 0 {
			return false
		}
	}
	return true
}

// longest follows text from node, and returns the last token on the way and the
// bytes of text that it took; length is 0 when there is none.
func (t *trie) longest(node int32, text []byte) (id int32, length int) {
	for i, b := range text {
		if node = t.child(node, b); node == 0 {
			break
		}
		if t.ids[node] != noToken {
			id, length = t.ids[node], i+1
		}
	}
	return id, length
}

package tokenizer

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// unigram picks the tokens whose scores have the highest sum.
type unigram struct {
	vocab        *vocabulary
	trie         *trie
	scores       []float64
	unknown      int32
	unknownScore float64
	bytes        *byteTokens
	cache        *wordCache
}

// latticeNode is the best path that ends at one byte of a word.
type latticeNode struct {
	score    float64
	id, size int32 // of its last token; size is 0 while there is no path
}

func newUnigram(spec *modelSpec) (*unigram, error) {
	const unknownPenalty = 10
	if spec.UnkID == nil {
		return nil, errors.New("a Unigram model without unk_id is not supported")
	}
	if *spec.UnkID < 0 || int(*spec.UnkID) >= len(spec.scores) {
		return nil, fmt.Errorf("unk_id %d is outside the %d scored tokens", *spec.UnkID, len(spec.scores))
	}
	m := &unigram{
		vocab: spec.vocab, trie: newTrie(spec.vocab.ids), scores: spec.scores,
		unknown: *spec.UnkID, unknownScore: slices.Min(spec.scores) - unknownPenalty, cache: newWordCache(),
	}
	if spec.ByteFallback {
		m.bytes = newByteTokens(m.vocab)
	}
	return m, nil
}

func (m *unigram) tokenize(w *workspace, word []byte) { m.cache.tokenize(w, word, m.bestPath) }

func (m *unigram) bestPath(w *workspace, word []byte) {
	lattice := m.fillLattice(w, word)
	before := len(w.tokens)
	for end := int32(len(word)); end > 0; {
		id, start := lattice[end].id, end-lattice[end].size
		if id != m.unknown {
			w.tokens = append(w.tokens, token{id, start, end})
			end = start
			continue
		}
		for start > 0 && lattice[start].id == m.unknown {
			start -= lattice[start].size
		}
		text := word[start:end]
		switch known, ok := m.vocab.ids[string(text)]; {
		case ok:
			w.tokens = append(w.tokens, token{known, start, end})
		case m.bytes.canSpell(text):
			for _, b := range slices.Backward(text) {
				w.tokens = append(w.tokens, token{m.bytes[b], start, end})
			}
		default:
			w.tokens = append(w.tokens, token{m.unknown, start, end})
		}
		end = start
	}
	slices.Reverse(w.tokens[before:])
}

func (m *unigram) fillLattice(w *workspace, word []byte) []latticeNode {
	w.lattice = slices.Grow(w.lattice[:0], len(word)+1)[:len(word)+1]
	lattice := w.lattice
	clear(lattice)
	offer := func(start, size int, id int32, score float64) {
		score += lattice[start].score
		if best := &lattice[start+size]; best.size == 0 || score > best.score {
			*best = latticeNode{score, id, int32(size)}
		}
	}
	for start := 0; start < len(word); {
		_, runeSize := utf8.DecodeRune(word[start:])
		runeKnown, node := false, int32(0)
		for i, b := range word[start:] {
			if node = m.trie.child(node, b); node == 0 {
				break
			}
			if id := m.trie.ids[node]; id != noToken {
				offer(start, i+1, id, m.scores[id])
				runeKnown = runeKnown || i+1 == runeSize
			}
		}
		if !runeKnown {
			offer(start, runeSize, m.unknown, m.unknownScore)
		}
		start += runeSize
	}
	return lattice
}

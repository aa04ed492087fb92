package tokenizer

import "unicode/utf8"

// wordPiece takes the longest token again and again. A word that cannot be
// finished so is unknown as a whole.
type wordPiece struct {
	trie         *trie
	continuation int32 // the node after the prefix, such as "##"; -1 when no token has it
	unknown      int32
	maxRunes     int
}

func newWordPiece(spec *modelSpec) (*wordPiece, error) {
	unknown, err := spec.unknownID()
	if err != nil {
		return nil, err
	}
	m := &wordPiece{trie: newTrie(spec.vocab.ids), unknown: unknown, maxRunes: valueOr(spec.MaxInputCharsPerWord, 100)}
	for _, b := range []byte(spec.ContinuingSubwordPrefix) {
		if m.continuation = m.trie.child(m.continuation, b); m.continuation == 0 {
			m.continuation = -1
			break
		}
	}
	return m, nil
}

func (m *wordPiece) tokenize(w *workspace, word []byte) {
	before, at := len(w.tokens), 0
	if utf8.RuneCount(word) <= m.maxRunes {
		for node := int32(0); at < len(word) && node >= 0; node = m.continuation {
			id, length := m.trie.longest(node, word[at:])
			if length == 0 {
				break
			}
			w.tokens = append(w.tokens, token{id, int32(at), int32(at + length)})
			at += length
		}
	}
	if at < len(word) {
		w.tokens = append(w.tokens[:before], token{m.unknown, 0, int32(len(word))})
	}
}

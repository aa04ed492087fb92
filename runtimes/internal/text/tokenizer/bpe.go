package tokenizer

import (
	"fmt"
	"slices"
	"unicode/utf8"
)

// bpe is byte-pair encoding: a word starts as characters, and neighbours merge
// in order of rank.
type bpe struct {
	vocab          *vocabulary
	merges         map[uint64]merge // by pairKey
	lowRunes       [0x800]int32     // the ids of common single characters
	seams          [256][256]bool   // whether any merge joins these last and first bytes
	prefix, suffix string
	unknown        int32
	fuseUnknown    bool
	ignoreMerges   bool
	bytes          *byteTokens
	cache          *wordCache
}

type merge struct{ rank, id int32 }

func pairKey(left, right int32) uint64 { return uint64(left)<<32 | uint64(right) }

func newBPE(spec *modelSpec, byteLevel bool) (*bpe, error) {
	if spec.Dropout != 0 {
		return nil, fmt.Errorf("dropout %v is not supported: it makes tokens random; set it to null", spec.Dropout)
	}
	m := &bpe{
		vocab: spec.vocab, merges: make(map[uint64]merge, len(spec.merges)),
		prefix: spec.ContinuingSubwordPrefix, suffix: spec.EndOfWordSuffix, unknown: noToken,
		fuseUnknown: spec.FuseUnk, ignoreMerges: spec.IgnoreMerges, cache: newWordCache(),
	}
	if spec.ByteFallback {
		m.bytes = newByteTokens(m.vocab)
	}
	if spec.UnkToken != "" {
		var err error
		// Models that can spell any byte often name an unknown token that they lack.
		if m.unknown, err = spec.unknownID(); err != nil && !byteLevel && !spec.ByteFallback {
			return nil, err
		}
	}
	for r := range rune(len(m.lowRunes)) {
		m.lowRunes[r] = m.vocab.id(string(r))
	}
	var joined []byte
	for rank, pair := range spec.merges {
		left, right := pair[0], pair[1]
		if left == "" || len(right) <= len(m.prefix) {
			return nil, fmt.Errorf("merge %d (%q, %q) has an empty side", rank+1, left, right)
		}
		joined = append(append(joined[:0], left...), right[len(m.prefix):]...)
		id, ok := m.vocab.ids[string(joined)]
		leftID, rightID := m.vocab.id(left), m.vocab.id(right)
		if !ok || leftID == noToken || rightID == noToken {
			return nil, fmt.Errorf("merge %d (%q, %q) needs a token that is not in the vocabulary", rank+1, left, right)
		}
		m.merges[pairKey(leftID, rightID)] = merge{int32(rank), id}
		m.seams[left[len(left)-1]][right[0]] = true
	}
	return m, nil
}

// Words longer than this are first cut where no merge can cross. Without a
// pre-tokenizer a whole prompt is one word, and its parts can then be cached.
const longWord = 32

func (m *bpe) tokenize(w *workspace, word []byte) {
	if m.ignoreMerges {
		if id, ok := m.vocab.ids[string(word)]; ok {
			w.tokens = append(w.tokens, token{id, 0, int32(len(word))})
			return
		}
	}
	if len(word) <= longWord || m.prefix != "" || m.suffix != "" {
		m.cache.tokenize(w, word, m.mergeWord)
		return
	}
	var offset int32
	for len(word) > 0 {
		length, before := m.partLength(word), len(w.tokens)
		m.cache.tokenize(w, word[:length], m.mergeWord)
		shift := offset
		for i := before; i < len(w.tokens); i++ {
			w.tokens[i].start += shift
			w.tokens[i].end += shift
			offset = w.tokens[i].end
		}
		word = word[length:]
	}
}

// partLength finds the first place between two known characters that no merge crosses.
func (m *bpe) partLength(word []byte) int {
	for at := 1; at < len(word); at++ {
		if m.seams[word[at-1]][word[at]] || !utf8.RuneStart(word[at]) {
			continue
		}
		before, _ := utf8.DecodeLastRune(word[:at])
		after, _ := utf8.DecodeRune(word[at:])
		if m.runeID(before) != noToken && m.runeID(after) != noToken {
			return at
		}
	}
	return len(word)
}

func (m *bpe) runeID(r rune) int32 {
	if int(r) < len(m.lowRunes) {
		return m.lowRunes[r]
	}
	return m.vocab.id(string(r))
}

// symbol is a node in the linked list of a word's tokens; merged away, its size is 0.
type symbol struct{ id, size, previous, next int32 }

func (m *bpe) mergeWord(w *workspace, word []byte) {
	m.splitWord(w, word)
	symbols, count := w.symbols, int32(len(w.symbols))
	offer := func(left int32) {
		if left >= 0 && symbols[left].next < count {
			if found, ok := m.merges[pairKey(symbols[left].id, symbols[symbols[left].next].id)]; ok {
				w.queue.push(candidate{found.rank, left, found.id})
			}
		}
	}
	w.queue = slices.Grow(w.queue[:0], len(symbols))
	for i := range count {
		offer(i)
	}
	for len(w.queue) > 0 {
		best := w.queue.pop()
		left := &symbols[best.left]
		if left.size == 0 || left.next == count {
			continue
		}
		right := &symbols[left.next]
		if current, ok := m.merges[pairKey(left.id, right.id)]; !ok || current.id != best.id {
			continue
		}
		left.id, left.size, left.next = best.id, left.size+right.size, right.next
		right.size = 0
		if left.next < count {
			symbols[left.next].previous = best.left
		}
		offer(left.previous)
		offer(best.left)
	}
	var offset int32
	for i := int32(0); i < count; i = symbols[i].next {
		w.tokens = append(w.tokens, token{symbols[i].id, offset, offset + symbols[i].size})
		offset += symbols[i].size
	}
}

// splitWord fills w.symbols with the characters of word. As in the reference,
// one that can be neither spelled nor marked unknown is left out.
func (m *bpe) splitWord(w *workspace, word []byte) {
	w.symbols = slices.Grow(w.symbols[:0], utf8.RuneCount(word))
	add := func(id int32, size int) {
		n := int32(len(w.symbols))
		w.symbols = append(w.symbols, symbol{id, int32(size), n - 1, n + 1})
	}
	unknownSize := 0
	addUnknown := func() {
		if unknownSize > 0 {
			add(m.unknown, unknownSize)
			unknownSize = 0
		}
	}
	for at := 0; at < len(word); {
		r, size := utf8.DecodeRune(word[at:])
		id, spelling := m.runeID(r), word[at:at+size]
		if m.prefix != "" || m.suffix != "" {
			spelling = m.withAffixes(w, spelling, at == 0, at+size == len(word))
			id = m.vocab.id(string(spelling))
		}
		switch {
		case id != noToken:
			addUnknown()
			add(id, size)
		case m.bytes.canSpell(spelling):
			for _, b := range spelling {
				add(m.bytes[b], 1)
			}
		case m.unknown != noToken:
			if !m.fuseUnknown {
				addUnknown()
			}
			unknownSize += size
		}
		at += size
	}
	addUnknown()
}

func (m *bpe) withAffixes(w *workspace, char []byte, first, last bool) []byte {
	w.key = w.key[:0]
	if !first {
		w.key = append(w.key, m.prefix...)
	}
	w.key = append(w.key, char...)
	if last {
		w.key = append(w.key, m.suffix...)
	}
	return w.key
}

// candidate is a merge that was possible when it was queued.
type candidate struct{ rank, left, id int32 }

func (c candidate) before(other candidate) bool {
	return pairKey(c.rank, c.left) < pairKey(other.rank, other.left)
}

// mergeQueue is a binary heap: lowest rank first, then leftmost. container/heap
// would allocate for every element.
type mergeQueue []candidate

func (q *mergeQueue) push(c candidate) {
	heap := append(*q, c)
	i := len(heap) - 1
	for ; i > 0 && c.before(heap[(i-1)/2]); i = (i - 1) / 2 {
		heap[i] = heap[(i-1)/2]
	}
	heap[i], *q = c, heap
}

func (q *mergeQueue) pop() candidate {
	heap := *q
	n := len(heap) - 1
	top, last, i := heap[0], heap[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && heap[child+1].before(heap[child]) {
			child++
		}
		if !heap[child].before(last) {
			break
		}
		heap[i], i = heap[child], child
	}
	heap[i], *q = last, heap[:n]
	return top
}

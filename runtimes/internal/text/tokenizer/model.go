package tokenizer

import (
	"fmt"
	"hash/maphash"
	"slices"
	"sync/atomic"
)

const noToken int32 = -1

// token is an id and the bytes of a word that it covers.
type token struct{ id, start, end int32 }

// model cuts one word into tokens, and appends them to w.tokens.
type model interface {
	tokenize(w *workspace, word []byte)
}

// workspace is one goroutine's scratch memory for a model.
type workspace struct {
	tokens  []token
	key     []byte
	symbols []symbol
	queue   mergeQueue
	lattice []latticeNode
}

// newModel is told whether words arrive spelled in the byte-level alphabet.
func newModel(spec *modelSpec, byteLevel bool) (model, error) {
	switch spec.Type {
	case "BPE":
		return newBPE(spec, byteLevel)
	case "WordPiece":
		return newWordPiece(spec)
	case "Unigram":
		return newUnigram(spec)
	case "WordLevel":
		unknown, err := spec.unknownID()
		return wordLevel{spec.vocab, unknown}, err
	}
	return nil, fmt.Errorf("type %q is not supported", spec.Type)
}

type wordLevel struct {
	vocab   *vocabulary
	unknown int32
}

func (m wordLevel) tokenize(w *workspace, word []byte) {
	id, ok := m.vocab.ids[string(word)]
	if !ok {
		id = m.unknown
	}
	w.tokens = append(w.tokens, token{id, 0, int32(len(word))})
}

// byteTokens holds the ids of <0x00> to <0xFF>, which spell what a vocabulary lacks.
type byteTokens [256]int32

func newByteTokens(vocab *vocabulary) *byteTokens {
	var ids byteTokens
	for b := range ids {
		ids[b] = vocab.id(fmt.Sprintf("<0x%02X>", b))
	}
	return &ids
}

// canSpell is false on a nil receiver, which is a model without byte fallback.
func (t *byteTokens) canSpell(text []byte) bool {
	return t != nil && !slices.ContainsFunc(text, func(b byte) bool { return t[b] == noToken })
}

// These bound a wordCache at about 12 MB.
const (
	cacheSlots      = 1 << 15
	maxCachedBytes  = 96
	maxCachedTokens = 16
)

// wordCache remembers the tokens of recent words without locks: a word has one
// slot, and replaces what was there.
type wordCache struct {
	seed  maphash.Seed
	slots [cacheSlots]atomic.Pointer[cachedWord]
}

type cachedWord struct {
	word   string
	tokens []token
}

func newWordCache() *wordCache { return &wordCache{seed: maphash.MakeSeed()} }

// tokenize appends the tokens of word, calling compute unless they are known.
func (c *wordCache) tokenize(w *workspace, word []byte, compute func(*workspace, []byte)) {
	if len(word) > maxCachedBytes {
		compute(w, word)
		return
	}
	slot := &c.slots[maphash.Bytes(c.seed, word)%cacheSlots]
	if hit := slot.Load(); hit != nil && hit.word == string(word) {
		w.tokens = append(w.tokens, hit.tokens...)
		return
	}
	before := len(w.tokens)
	compute(w, word)
	if tokens := w.tokens[before:]; len(tokens) <= maxCachedTokens {
		slot.Store(&cachedWord{string(word), slices.Clone(tokens)})
	}
}

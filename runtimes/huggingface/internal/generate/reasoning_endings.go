package generate

import (
	"slices"
	"strings"
	"sync"

	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// endings keeps a token that ends the reasoning from starting the answer too, before a grammar could hold it.
type endings struct {
	tokenizer  *tokenizer.Tokenizer
	vocabulary int
	anyToken   []uint64

	mu    sync.Mutex
	byTag map[string][][]uint64
}

func newEndings(t *tokenizer.Tokenizer, vocabulary int) *endings {
	anyToken := slices.Repeat([]uint64{^uint64(0)}, (vocabulary+63)/64)
	return &endings{tokenizer: t, vocabulary: vocabulary, anyToken: anyToken, byTag: map[string][][]uint64{}}
}

// of lists the tokens that may follow so many bytes of an end tag.
func (e *endings) of(tag string) [][]uint64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byTag[tag] != nil || tag == "" {
		return e.byTag[tag]
	}
	allowed := make([][]uint64, len(tag))
	for begun := range allowed {
		allowed[begun] = slices.Clone(e.anyToken)
	}
	for id := range int32(min(e.vocabulary, e.tokenizer.VocabSize())) {
		text, _ := e.tokenizer.TokenBytes(id)
		for begun := 0; begun < len(tag) && strings.Contains(text, tag[len(tag)-1:]); begun++ {
			if _, rest, _ := strings.Cut(tag[:begun]+text, tag); strings.Trim(rest, " \n") != "" {
				allowed[begun][id/64] &^= 1 << (id % 64)
			}
		}
	}
	e.byTag[tag] = allowed
	return allowed
}

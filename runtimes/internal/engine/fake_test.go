package engine

import (
	"errors"
	"fmt"
	"slices"
	"sync"
)

const (
	fakeVocabulary = 97
	// poison fails any run that reads it.
	poison = 1000
)

// fakeModel's cache holds the tokens themselves, and its answer digests them
// all, so that any mix-up of slots changes the text.
type fakeModel struct {
	size  CacheSize
	slots [][]int32
	// runs records each run as "prefill N" or "decode N".
	runs []string
}

func successor(tokens []int32) int32 {
	digest := int32(1)
	for _, token := range tokens {
		digest = (digest*31 + token) % 1_000_003
	}
	return digest % fakeVocabulary
}

// continuation is what a request gives alone.
func continuation(r Request) []int32 {
	tokens := slices.Clone(r.Prompt)
	for range r.MaxNewTokens {
		if tokens = append(tokens, successor(tokens)); slices.Contains(r.Sampling.EOS, tokens[len(tokens)-1]) {
			break
		}
	}
	return tokens[len(r.Prompt):]
}

func (m *fakeModel) Resize(size CacheSize, live []int) error {
	slots := make([][]int32, size.Slots)
	for slot := range slots {
		slots[slot] = slices.Repeat([]int32{-1}, size.Tokens)
	}
	for slot, tokens := range live {
		copy(slots[slot][:tokens], m.slots[slot][:tokens])
	}
	m.size, m.slots = size, slots
	return nil
}

func (m *fakeModel) Copy(to, from, tokens int) error {
	copy(m.slots[to], m.slots[from][:tokens])
	return nil
}

func (m *fakeModel) Prefill(slot, cached int, tokens []int32) ([]float32, error) {
	m.runs = append(m.runs, fmt.Sprint("prefill ", len(tokens)))
	if slices.Contains(tokens, poison) {
		return nil, errors.New("poisoned")
	}
	return m.append(slot, cached, tokens), nil
}

func (m *fakeModel) Decode(cached []int, tokens []int32) (logits []float32, _ error) {
	m.runs = append(m.runs, fmt.Sprint("decode ", len(tokens)))
	for slot := range tokens {
		logits = append(logits, m.append(slot, cached[slot], tokens[slot:slot+1])...)
	}
	return logits, nil
}

func (m *fakeModel) append(slot, cached int, tokens []int32) []float32 {
	end := cached + len(tokens)
	copy(m.slots[slot][cached:end], tokens)
	logits := make([]float32, fakeVocabulary)
	logits[successor(m.slots[slot][:end])] = 1
	return logits
}

type fakeBudget struct {
	mu   sync.Mutex
	free int64
}

func (b *fakeBudget) Reserve(bytes int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes > b.free {
		return errors.New("no room")
	}
	b.free -= bytes
	return nil
}

func (b *fakeBudget) Release(bytes int64) { _ = b.Reserve(-bytes) }

func roomyOptions() Options {
	return Options{MaxSequences: 4, MaxQueue: 8, MaxContext: 1 << 17, PrefillTokens: 16, TokenBytes: 1, Budget: &fakeBudget{free: 1 << 30}}
}

func prompt(length int, first int32) []int32 {
	tokens := make([]int32, length)
	for i := range tokens {
		tokens[i] = (first + int32(i)) % fakeVocabulary
	}
	return tokens
}

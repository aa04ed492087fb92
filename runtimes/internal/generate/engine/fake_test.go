package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
)

const (
	fakeVocabulary = 97
	// poison fails any run that reads it.
	poison = 1000
)

// fakeModel's cache holds the tokens themselves, and its answer digests them
// all, so that any mix-up of slots changes the text.
type fakeModel struct {
	size    CacheSize
	slots   [][]int32
	sources [][]int32
	// saved counts the tokens of prefixes not yet freed.
	saved int
	// runs records each run as "prefill N" or "decode N".
	runs []string
}

func logitsAfter(source, tokens []int32) []float32 {
	digest := int32(1)
	for _, token := range slices.Concat(source, tokens) {
		digest = (digest*31 + token) % 1_000_003
	}
	logits := make([]float32, fakeVocabulary)
	for token := range logits {
		logits[token] = float32((digest+7)*int32(token+1)%1009) / 100
	}
	return logits
}

// continuation is what a request gives with no cache at all.
func continuation(r Request) (generated []int32) {
	var scratch sample.Scratch
	if r.width() > 1 {
		search := sample.NewBeams(r.Sampling, r.Prompt)
		for {
			var rows [][]float32
			for beam := range r.width() {
				rows = append(rows, logitsAfter(r.Source, slices.Concat(r.Prompt, search.Tokens(beam))))
			}
			if parents, _ := search.Advance(rows, false, &scratch); parents == nil {
				return search.Results()[0].Tokens
			}
		}
	}
	sampler := sample.New(r.Sampling, r.Prompt)
	for range r.Sampling.MaxNewTokens {
		token, _ := sampler.Next(logitsAfter(r.Source, slices.Concat(r.Prompt, generated)), &scratch)
		if generated = append(generated, token); slices.Contains(r.Sampling.EOSTokenIDs, token) {
			break
		}
	}
	return generated
}

func upTo(tokens int) sample.Options { return sample.Options{MaxNewTokens: tokens} }

func (m *fakeModel) Resize(size CacheSize, live []int) error {
	slots := make([][]int32, size.Slots)
	for slot := range slots {
		slots[slot] = slices.Repeat([]int32{-1}, size.Tokens)
	}
	for slot, tokens := range live {
		copy(slots[slot][:tokens], m.slots[slot][:tokens])
	}
	sources := make([][]int32, size.Slots)
	copy(sources, m.sources[:len(live)])
	m.size, m.slots, m.sources = size, slots, sources
	return nil
}

func (m *fakeModel) Copy(to, from, start, end int) error {
	if copy(m.slots[to][start:], m.slots[from][start:end]); start == 0 {
		m.sources[to] = m.sources[from]
	}
	return nil
}

type fakePrefix struct {
	model  *fakeModel
	tokens []int32
}

func (m *fakeModel) SavePrefix(slot, tokens int) (Prefix, error) {
	m.saved += tokens
	return &fakePrefix{m, slices.Clone(m.slots[slot][:tokens])}, nil
}

func (p *fakePrefix) Restore(slot, tokens int) error {
	copy(p.model.slots[slot], p.tokens[:tokens])
	return nil
}

func (p *fakePrefix) Free() { p.model.saved, p.tokens = p.model.saved-len(p.tokens), nil }

func (m *fakeModel) Encode(slot int, source []int32) error {
	if len(source) > m.size.Source {
		return errors.New("the source overruns its slot")
	}
	m.sources[slot] = source
	return nil
}

func (m *fakeModel) Prefill(slot, cached int, tokens []int32, _ bool) ([]float32, error) {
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
	return logitsAfter(m.sources[slot], m.slots[slot][:end])
}

// busyBudget has so many bytes, all held by another engine's cache.
func busyBudget(bytes int64) *memory.Budget {
	budget := memory.New(bytes)
	budget.Borrow(bytes)
	return budget
}

func roomyOptions() Options {
	return Options{MaxSequences: 4, MaxQueue: 8, MaxContext: 1 << 17, MaxTokens: 1 << 30, PrefillTokens: 16, TokenBytes: 1, Budget: memory.New(1 << 30)}
}

func prompt(length int, first int32) []int32 {
	tokens := make([]int32, length)
	for i := range tokens {
		tokens[i] = (first + int32(i)) % fakeVocabulary
	}
	return tokens
}

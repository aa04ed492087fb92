package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
)

const (
	fakeVocabulary = 97
	// poison fails any run that reads it.
	poison = 1000
)

// fakeModel's cache holds the tokens themselves, and its answer digests them
// all, so that any mix-up of blocks changes the text.
type fakeModel struct {
	blockSize int
	cache     []int32
	// unpaged keeps each row's tokens in its state instead.
	unpaged bool
	// states is nil unless the model is recurrent.
	states *fakeStates
	// runs records each run as its rows' numbers of tokens, or as "source N".
	runs []string
}

func newFake(options Options) *fakeModel {
	m := &fakeModel{blockSize: options.BlockSize, unpaged: options.Unpaged}
	if options.StateBytes > 0 {
		m.states = new(fakeStates)
	}
	return m
}

func (m *fakeModel) States() Store { return m.states }

// logitsAfter mostly favours the next number, so that drafts are often right.
func logitsAfter(source, tokens []int32) []float32 {
	digest := int32(1)
	for _, token := range slices.Concat(source, tokens) {
		digest = (digest*31 + token) % 1_000_003
	}
	logits := make([]float32, fakeVocabulary)
	for token := range logits {
		logits[token] = float32((digest+7)*int32(token+1)%1009) / 100
	}
	if digest%8 != 0 {
		logits[(tokens[len(tokens)-1]+1)%fakeVocabulary] = 20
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

func (m *fakeModel) blocks() int { return len(m.cache) / m.blockSize }

func (m *fakeModel) Resize(blocks int) error {
	resized := slices.Repeat([]int32{-1}, blocks*m.blockSize)
	copy(resized, m.cache)
	m.cache = resized
	return nil
}

func (m *fakeModel) Copy(copies []kv.Copy) error {
	for _, c := range copies {
		copy(m.cache[int(c.To)*m.blockSize:][:m.blockSize], m.cache[int(c.From)*m.blockSize:])
	}
	return nil
}

func (m *fakeModel) cell(blocks []int32, position int) *int32 {
	return &m.cache[int(blocks[position/m.blockSize])*m.blockSize+position%m.blockSize]
}

func (m *fakeModel) write(blocks []int32, start int, tokens []int32) {
	for i, token := range tokens {
		*m.cell(blocks, start+i) = token
	}
}

func (m *fakeModel) read(blocks []int32, count int) (tokens []int32) {
	for position := range count {
		tokens = append(tokens, *m.cell(blocks, position))
	}
	return tokens
}

func (m *fakeModel) Encode(row *Row) error {
	m.runs = append(m.runs, fmt.Sprint("source ", len(row.Source)))
	m.write(row.SourceBlocks, 0, row.Source)
	return nil
}

// Run writes every row before it reads any, as a real layer does.
func (m *fakeModel) Run(rows []Row) (logits []float32, _ error) {
	var lengths []int
	for _, row := range rows {
		lengths = append(lengths, len(row.Tokens))
		m.write(row.Blocks, row.Past, row.Tokens)
		m.states.update(row)
	}
	m.runs = append(m.runs, fmt.Sprint(lengths))
	for i, row := range rows {
		if slices.Contains(row.Tokens, poison) {
			return nil, errors.New("poisoned")
		}
		tokens := m.read(row.Blocks, row.Past+len(row.Tokens))
		if m.states != nil && !slices.Equal(tokens, (*m.states)[row.StateSlot]) {
			panic("a row has the state of other tokens")
		}
		if m.unpaged {
			before, _ := row.State.([]int32)
			tokens = slices.Concat(before[:row.Past], row.Tokens)
			rows[i].State = tokens
		}
		for end := len(tokens) - row.Wanted; end < len(tokens); end++ {
			logits = append(logits, logitsAfter(m.read(row.SourceBlocks, len(row.Source)), tokens[:end+1])...)
		}
	}
	return logits, nil
}

// busyBudget has so many bytes, all held by another engine's cache.
func busyBudget(bytes int64) *memory.Budget {
	budget := memory.New(bytes)
	budget.Borrow(bytes)
	return budget
}

func roomyOptions() Options {
	return Options{MaxSequences: 4, MaxQueue: 8, MaxContext: 1 << 17, MaxTokens: 1 << 30, PrefillTokens: 16, BlockSize: 10, TokenBytes: 1, Budget: memory.New(1 << 30)}
}

func prompt(length int, first int32) []int32 {
	tokens := make([]int32, length)
	for i := range tokens {
		tokens[i] = (first + int32(i)) % fakeVocabulary
	}
	return tokens
}

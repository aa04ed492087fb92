package engine

import (
	"cmp"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
)

// fakeAccelerator runs its model only after meanwhile, as a busy device would.
type fakeAccelerator struct {
	Model
	length  int
	logits  []float32
	fetched atomic.Int64
}

func (a *fakeAccelerator) RunBeside(rows []Row, meanwhile func()) (outcome Outcome, err error) {
	model := a.Model
	a.Model = nil // Nothing may call it now.
	func() {
		defer func() { a.Model = model }()
		meanwhile()
	}()
	a.logits, err = a.Run(rows)
	outcome = Outcome{Vocabulary: fakeVocabulary, Replayed: true}
	for row := range slices.Chunk(a.logits, fakeVocabulary) {
		if a.length == 0 {
			break
		}
		list := sample.Shortlist{Tokens: prompt(fakeVocabulary, 0), Total: sample.LogSumExp(row), Vocabulary: fakeVocabulary}
		slices.SortFunc(list.Tokens, func(a, b int32) int { return cmp.Compare(row[b], row[a]) })
		list.Tokens = list.Tokens[:a.length]
		for _, token := range list.Tokens {
			list.Logits = append(list.Logits, row[token])
		}
		outcome.Shortlists = append(outcome.Shortlists, list)
	}
	return outcome, err
}

func (a *fakeAccelerator) States() Store { return a.Model.(Recurrent).States() }

func (a *fakeAccelerator) Logits(first, count int) ([]float32, error) {
	a.fetched.Add(int64(count))
	return slices.Clone(a.logits[first*fakeVocabulary:][:count*fakeVocabulary]), nil
}

func accelerated(options Options) (*batch, *fakeAccelerator) {
	device := &fakeAccelerator{Model: newFake(options), length: 12}
	return newBatch(device, options), device
}

func TestOnlyRowsThatNeedTheirLogitsFetchThem(t *testing.T) {
	const tokens = 20
	greedy := Request{Prompt: prompt(5, 1), Sampling: upTo(tokens), Logprobs: true, TopTokens: 3}
	topK, open, manyRivals := greedy, greedy, greedy
	topK.Sampling.DoSample, topK.Sampling.Temperature, topK.Sampling.TopK, topK.Sampling.RepetitionPenalty = true, 2, 4, 1.01
	open.Sampling.DoSample, open.Sampling.Temperature, manyRivals.TopTokens = true, 2, 12

	b, device := accelerated(roomyOptions())
	plain := newBatch(newFake(b.options), b.options)
	got, want := b.add(greedy, topK, open, manyRivals), plain.add(greedy, topK, open, manyRivals)
	for busy := true; busy; {
		busy = b.step() || plain.step()
	}
	require.Len(t, got.backlog, 4*tokens)
	assert.Equal(t, want.backlog, got.backlog)
	assert.EqualValues(t, 2*tokens, device.fetched.Load())
	assert.Equal(t, b.counts.Executions, b.counts.Replays)
}

func TestTheNextStepIsPlannedDuringThisOne(t *testing.T) {
	options := roomyOptions()
	options.SteadyTokens = 1000
	b, device := accelerated(options)
	b.add(Request{Prompt: prompt(8, 1), Sampling: upTo(30)})
	for past := 8; past < 25; past++ {
		b.step()
		require.Len(t, b.ahead, 1)
		assert.Equal(t, Row{Past: past, Blocks: prompt(past/10+1, 0), Wanted: 1}, b.ahead[0])
	}
	b.add(Request{Prompt: prompt(3, 50), Sampling: upTo(1)})
	b.step()
	runs := device.Model.(*fakeModel).runs
	assert.Equal(t, "[1 3]", runs[len(runs)-1], "a newcomer does not wait for the plan")
}

func TestASteadyCacheIsKeptUntilAnotherNeedsIt(t *testing.T) {
	const total = 1000
	options := roomyOptions()
	options.SteadyTokens, options.Budget = 600, memory.New(total)
	b, _ := accelerated(options)
	b.add(Request{Prompt: prompt(8, 1), Sampling: upTo(3 * shrinkAfter)})
	for b.step() {
		require.Equal(t, 60, b.cache.Capacity())
	}
	require.NoError(t, b.caches.rest())
	assert.Equal(t, 60, b.cache.Capacity())
	b.close()

	e := New(&fakeAccelerator{Model: newFake(options)}, options)
	defer e.Close()
	job, err := e.Submit(t.Context(), []Request{{Prompt: prompt(8, 1), Sampling: upTo(3)}})
	for err == nil {
		_, err = job.Next()
	}
	require.NoError(t, options.Budget.Reserve(t.Context(), total))
}

func TestASteadyCacheFillsItsBudgetInFewResizes(t *testing.T) {
	options := roomyOptions()
	options.SteadyTokens, options.Budget = 600, memory.New(2000)
	b, _ := accelerated(options)
	b.add(Request{Prompt: prompt(8, 1), Sampling: upTo(1990)})
	capacities := map[int]bool{}
	for b.step() {
		capacities[b.cache.Capacity()] = true
	}
	assert.True(t, capacities[200])
	assert.Less(t, len(capacities), 12, "each of the last 60 blocks could have cost one")
}

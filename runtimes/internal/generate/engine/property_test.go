package engine

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
)

var errFault = errors.New("a fault")

// faultyModel fails the next call of one method, after spoiling what that call
// would have written.
type faultyModel struct {
	*fakeModel
	batch *batch
	// failing is the method's name, and panics says how it fails.
	failing string
	panics  bool
	// atRisk holds the jobs that a fault so far may have ended.
	atRisk map[*Job]bool
}

var fallible = []string{"Resize", "Copy", "Encode", "Run"}

// fails puts those to blame at risk. A panic puts all that run there.
func (m *faultyModel) fails(method string, blamed []*sequence) bool {
	if m.failing != method {
		return false
	}
	if m.failing = ""; m.panics {
		blamed = m.batch.running
	}
	for _, s := range blamed {
		m.atRisk[s.job] = true
	}
	if m.panics {
		panic(errFault)
	}
	return true
}

func (m *faultyModel) Resize(blocks int) error {
	if blocks == 0 {
		return m.fakeModel.Resize(0)
	}
	// The room may be for one that waits.
	if m.fails("Resize", slices.Concat(m.batch.running, m.batch.waiting.heads(mostPassers))) {
		m.cache = nil
		return errFault
	}
	return m.fakeModel.Resize(blocks)
}

func (m *faultyModel) Copy(copies []kv.Copy) error {
	if m.fails("Copy", m.batch.running) {
		clear(m.cache)
		return errFault
	}
	return m.fakeModel.Copy(copies)
}

func (m *faultyModel) Encode(row *Row) error {
	if m.fails("Encode", m.batch.running[len(m.batch.running)-1:]) {
		return errFault
	}
	return m.fakeModel.Encode(row)
}

// Run blames a sequence only if it ran alone.
func (m *faultyModel) Run(rows []Row) ([]float32, error) {
	isInRun := func(s *sequence) bool {
		return slices.ContainsFunc(rows, func(row Row) bool { return len(s.tables[0].Blocks) > 0 && &row.Blocks[0] == &s.tables[0].Blocks[0] })
	}
	blamed := slices.DeleteFunc(slices.Clone(m.batch.running), func(s *sequence) bool { return !isInRun(s) })
	if len(blamed) > 1 {
		blamed = nil
	}
	if m.fails("Run", blamed) {
		for _, row := range rows {
			m.write(row.Blocks, row.Past, make([]int32, len(row.Tokens)))
			m.states.update(row)
		}
		return nil, errFault
	}
	return m.fakeModel.Run(rows)
}

// checkAccounts holds after every step.
func (m *faultyModel) checkAccounts(t *rapid.T, total int64, jobs []*Job) {
	b := m.batch
	memory := len(m.cache)
	if m.states != nil {
		memory += len(*m.states) * b.options.StateTokens()
		slots := map[int32]bool{}
		for _, slot := range b.slotTables() {
			slots[slot.Blocks[0]] = true
		}
		require.Len(t, *m.states, b.states.Free()+b.states.Kept()+len(slots), "free plus held slots are the capacity")
		require.LessOrEqual(t, b.states.Kept(), b.options.snapshots())
	}
	require.Equal(t, total, b.options.Budget.Free()+int64(memory), "free plus held memory is the capacity")

	places, held, rows := map[*sequence]int{}, map[int32]bool{}, 0
	for _, s := range b.running {
		places[s]++
		rows += s.width()
		for _, table := range append(slices.Clone(s.tables), s.source) {
			for _, block := range table.Blocks {
				held[block] = true
			}
		}
	}
	require.Equal(t, m.blocks(), b.cache.Free()+b.cache.Kept()+len(held), "free plus held blocks are the capacity")
	require.LessOrEqual(t, rows, b.options.MaxSequences)
	for _, s := range b.waiting.preempted {
		places[s]++
	}
	for _, job := range jobs {
		for i, s := range job.sequences {
			if i >= job.admitted {
				places[s]++
			}
			if !s.gone() {
				require.Equal(t, 1, places[s], "an unfinished sequence either waits or runs")
			} else {
				require.False(t, slices.Contains(b.running, s), "one that has ended holds no block")
			}
		}
	}
}

// drawRequests are one call's, for the same prompt.
func drawRequests(t *rapid.T, options Options) (requests []Request) {
	request := drawRequest(t, options)
	if options.MaxSource > 0 && !options.Unpaged && rapid.Bool().Draw(t, "has a sequel") {
		sequel := drawRequest(t, options)
		if sequel.Source = request.Source; options.CanHold(&sequel) {
			request.Then = func([]Event) *Request { return &sequel }
		}
	}
	for stream := range rapid.IntRange(1, 3).Draw(t, "n") {
		request.Sampling.Stream = uint64(stream)
		requests = append(requests, request)
	}
	return requests
}

func promptLogprobs(r Request) (logprobs []float32) {
	for end := 1; r.ScorePrompt && end < len(r.Prompt); end++ {
		logits := logitsAfter(r.Source, r.Prompt[:end])
		logprobs = append(logprobs, logits[r.Prompt[end]]-sample.LogSumExp(logits))
	}
	return logprobs
}

func drawRequest(t *rapid.T, options Options) Request {
	request := Request{
		Prompt:   prompt(rapid.IntRange(1, 100).Draw(t, "prompt"), rapid.Int32Range(0, 2).Draw(t, "first")),
		Sampling: upTo(rapid.IntRange(1, 100).Draw(t, "new")),
	}
	request.Sampling.EOSTokenIDs, request.Sampling.Temperature, request.Sampling.Seed = []int32{0}, 3, 7
	request.Sampling.TopK = rapid.SampledFrom([]int{0, 5}).Draw(t, "top-k")
	request.Sampling.DoSample, request.ScorePrompt = rapid.Bool().Draw(t, "samples"), rapid.IntRange(0, 4).Draw(t, "scores") == 4
	if options.MaxSource > 0 {
		request.Source, request.Prompt = request.Prompt, []int32{1}
	}
	if request.Sampling.NumBeams = rapid.IntRange(1, 4).Draw(t, "beams"); !options.CanHold(&request) {
		request.Sampling.NumBeams = 1
	}
	return request
}

func TestEveryRequestEndsOnceWithItsOwnText(t *testing.T) {
	t.Run("with attention alone", func(t *testing.T) { checkEveryRequest(t, false) })
	t.Run("with recurrent state", func(t *testing.T) { checkEveryRequest(t, true) })
}

func checkEveryRequest(t *testing.T, recurrent bool) {
	var preempted, failed, finished, reused, accepted, missed, planned uint64
	rapid.Check(t, func(t *rapid.T) {
		total := rapid.Int64Range(300, 3000).Draw(t, "budget")
		options := Options{
			Threads: 3, BlockSize: rapid.SampledFrom([]int{1, 4, 20}).Draw(t, "block"), Unpaged: rapid.IntRange(0, 4).Draw(t, "unpaged") == 4,
			MaxSequences: rapid.IntRange(1, 8).Draw(t, "sequences"), PrefillTokens: rapid.IntRange(1, 50).Draw(t, "chunk"),
			MaxContext: 200, MaxSource: rapid.SampledFrom([]int{0, 0, 100}).Draw(t, "source"), MaxTokens: int(total), TokenBytes: 1,
			PrefixTokens: rapid.SampledFrom([]int{250, 0}).Draw(t, "kept"), DraftTokens: rapid.SampledFrom([]int{8, 0}).Draw(t, "drafts"),
			Budget: memory.New(total),
		}
		if recurrent {
			options.Unpaged, options.MaxSource, options.StateBytes = false, 0, rapid.Int64Range(1, 80).Draw(t, "state")
		}
		model := &faultyModel{fakeModel: newFake(options), atRisk: map[*Job]bool{}}
		b := newBatch(model, options)
		if !options.Unpaged && rapid.Bool().Draw(t, "accelerated") {
			options.SteadyTokens = rapid.SampledFrom([]int{0, 200}).Draw(t, "steady")
			b = newBatch(&fakeAccelerator{Model: model, length: rapid.SampledFrom([]int{0, 2, 12}).Draw(t, "shortlist")}, options)
		}
		b.logitsPerPicker = 1
		model.batch = b
		var jobs []*Job
		steps := 0
		step := func() bool {
			planned += uint64(len(b.ahead))
			worked := b.step()
			if steps++; steps%7 == 0 {
				b.guard(b.caches.shrink)
			}
			model.checkAccounts(t, total, jobs)
			return worked
		}

		closed := map[*Job]bool{}
		for range rapid.IntRange(1, 10).Draw(t, "jobs") {
			jobs = append(jobs, b.add(drawRequests(t, b.options)...))
			if rapid.IntRange(0, 3).Draw(t, "fault") == 3 {
				model.failing, model.panics = rapid.SampledFrom(fallible).Draw(t, "failing"), rapid.Bool().Draw(t, "panics")
			}
			for range rapid.IntRange(0, 6).Draw(t, "steps") {
				step()
			}
			if victim := rapid.IntRange(0, 4*len(jobs)).Draw(t, "victim"); victim < len(jobs) {
				jobs[victim].Close()
				closed[jobs[victim]] = true
			}
		}
		for step() {
		}

		require.Empty(t, b.running)
		require.Zero(t, b.waiting.len())
		for _, job := range jobs {
			var wants [][]int32
			for _, s := range job.sequences {
				wants = append(wants, continuation(s.Request))
			}
			switch cause := context.Cause(job.ctx); {
			case cause == nil:
				require.Len(t, job.backlog, len(slices.Concat(wants...)))
				finished++
			case !closed[job]:
				require.ErrorContains(t, cause, errFault.Error())
				require.True(t, model.atRisk[job], "a fault ended a job that had no part in it")
				require.Less(t, len(job.backlog), len(slices.Concat(wants...)), "a job both finished and failed")
				failed++
			}
			scores := promptLogprobs(job.sequences[0].Request)
			for _, event := range job.backlog {
				want := &wants[event.Output]
				require.Equal(t, (*want)[0], event.Token)
				*want = (*want)[1:]
				require.Equal(t, len(*want) == 0, event.Finish != "")
				require.True(t, slices.Equal(scores, event.PromptLogprobs))
			}
			job.Close()
		}
		model.failing = ""
		b.close()
		require.Equal(t, total, b.options.Budget.Free())
		preempted, reused = preempted+b.counts.Preemptions, reused+b.counts.ReusedTokens
		accepted, missed = accepted+b.counts.AcceptedTokens, missed+b.counts.DraftTokens-b.counts.AcceptedTokens
	})
	assert.NotContains(t, []uint64{preempted, failed, finished, reused, planned}, uint64(0), "the cases must reach each ending")
	assert.Equal(t, []bool{!recurrent, !recurrent}, []bool{accepted > 0, missed > 0}, "drafts")
}

package engine

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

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

var fallible = []string{"Resize", "Copy", "Encode", "Prefill", "Decode", "SavePrefix"}

// fails puts the rows at risk. A panic puts all that run there.
func (m *faultyModel) fails(method string, rows []*row) bool {
	if m.failing != method {
		return false
	}
	if m.failing = ""; m.panics {
		rows = m.batch.running
	}
	for _, r := range rows {
		m.atRisk[r.job] = true
		clear(m.slots[r.slot])
	}
	if m.panics {
		panic(errFault)
	}
	return true
}

func (m *faultyModel) Resize(size CacheSize, live []int) error {
	if m.failing == "Resize" && m.batch.waiting.len() > 0 { // The room may be for the next in line.
		m.atRisk[m.batch.waiting.first().job] = true
	}
	if m.fails("Resize", m.batch.running) {
		_ = m.fakeModel.Resize(CacheSize{}, nil)
		return errFault
	}
	return m.fakeModel.Resize(size, live)
}

func (m *faultyModel) Copy(to, from, start, end int) error {
	if m.fails("Copy", m.batch.running) {
		return errFault
	}
	return m.fakeModel.Copy(to, from, start, end)
}

func (m *faultyModel) Encode(slot int, source []int32) error {
	if m.fails("Encode", m.batch.running[slot:slot+1]) {
		return errFault
	}
	return m.fakeModel.Encode(slot, source)
}

func (m *faultyModel) Prefill(slot, cached int, tokens []int32, every bool) ([]float32, error) {
	if m.fails("Prefill", m.batch.running[slot:slot+1]) {
		return nil, errFault
	}
	return m.fakeModel.Prefill(slot, cached, tokens, every)
}

func (m *faultyModel) Decode(cached []int, tokens []int32) ([]float32, error) {
	if m.fails("Decode", m.batch.running[:len(tokens)]) {
		return nil, errFault
	}
	return m.fakeModel.Decode(cached, tokens)
}

func (m *faultyModel) SavePrefix(slot, tokens int) (Prefix, error) {
	if m.fails("SavePrefix", nil) {
		return nil, errFault
	}
	return m.fakeModel.SavePrefix(slot, tokens)
}

// checkAccounts holds after every step.
func (m *faultyModel) checkAccounts(t *rapid.T, total int64, jobs []*Job) {
	b := m.batch
	held := m.size.Slots*(m.size.Tokens+m.size.Source) + m.saved
	require.Equal(t, total, b.options.Budget.Free()+int64(held), "free plus held memory is the capacity")

	places, slotsHeld := map[*sequence]int{}, 0
	for slot, r := range b.running {
		require.Equal(t, slot, r.slot, "each slot has one holder")
		if r == r.leader {
			places[r.sequence]++
			slotsHeld += len(r.rows)
		}
	}
	require.Len(t, b.running, slotsHeld, "no slot is held by a sequence that has left")
	require.LessOrEqual(t, slotsHeld, min(m.size.Slots, b.options.MaxSequences))
	for _, s := range b.waiting.some(b.waiting.len()) {
		places[s]++
	}
	for _, job := range jobs {
		if s := job.sequences[0]; !s.gone() {
			require.Equal(t, 1, places[s], "an unfinished sequence either waits or runs")
		} else {
			require.False(t, slices.Contains(b.running, s.leader), "one that has ended holds no slot")
		}
	}
}

func drawRequest(t *rapid.T, options Options) Request {
	request := Request{
		Prompt:   prompt(rapid.IntRange(1, 100).Draw(t, "prompt"), rapid.Int32Range(0, 2).Draw(t, "first")),
		Sampling: upTo(rapid.IntRange(1, 100).Draw(t, "new")),
	}
	request.Sampling.EOSTokenIDs = []int32{0}
	if options.MaxSource > 0 {
		request.Source, request.Prompt = request.Prompt, []int32{1}
	}
	if request.Sampling.NumBeams = rapid.IntRange(1, 4).Draw(t, "beams"); !options.CanHold(&request) {
		request.Sampling.NumBeams = 1
	}
	return request
}

func TestEveryRequestEndsOnceWithItsOwnText(t *testing.T) {
	var preempted, failed, finished uint64
	rapid.Check(t, func(t *rapid.T) {
		total := rapid.Int64Range(300, 3000).Draw(t, "budget")
		model := &faultyModel{fakeModel: &fakeModel{}, atRisk: map[*Job]bool{}}
		b := newBatch(model, Options{
			Threads:      3,
			MaxSequences: rapid.IntRange(1, 8).Draw(t, "sequences"), PrefillTokens: rapid.IntRange(1, 50).Draw(t, "chunk"),
			MaxContext: 200, MaxSource: rapid.SampledFrom([]int{0, 100}).Draw(t, "source"), PrefixTokens: 250, MaxTokens: int(total), TokenBytes: 1,
			Budget: memory.New(total),
		})
		b.logitsPerPicker = 1
		model.batch = b
		var jobs []*Job
		step := func() bool {
			worked := b.step()
			model.checkAccounts(t, total, jobs)
			return worked
		}

		closed := map[*Job]bool{}
		for range rapid.IntRange(1, 20).Draw(t, "jobs") {
			jobs = append(jobs, b.add(drawRequest(t, b.options)))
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
			want := continuation(job.sequences[0].Request)
			switch cause := context.Cause(job.ctx); {
			case cause == nil:
				require.Len(t, job.backlog, len(want))
				finished++
			case !closed[job]:
				require.ErrorContains(t, cause, errFault.Error())
				require.True(t, model.atRisk[job], "a fault ended a job that had no part in it")
				require.Less(t, len(job.backlog), len(want), "a job both finished and failed")
				failed++
			}
			for i, event := range job.backlog {
				require.Equal(t, want[i], event.Token)
				require.Equal(t, i == len(want)-1, event.Finish != "")
			}
			job.Close()
		}
		model.failing = ""
		b.close()
		require.Equal(t, total, b.options.Budget.Free())
		preempted += b.counts.Preemptions
	})
	assert.NotContains(t, []uint64{preempted, failed, finished}, uint64(0), "the cases must reach each ending")
}

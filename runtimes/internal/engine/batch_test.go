package engine

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ortserve/ortserve/runtimes/internal/memory"
)

func (b *batch) add(requests ...Request) *Job {
	job := newJob(context.Background(), requests, func() {})
	b.waiting = append(b.waiting, job.sequences...)
	return job
}

// stepRuns takes one step and returns its runs.
func (b *batch) stepRuns() []string {
	model := b.model.(*fakeModel)
	model.runs = nil
	b.step()
	return model.runs
}

func TestRunningSequencesGoFirstAndPromptsComeInChunks(t *testing.T) {
	b := newBatch(&fakeModel{}, roomyOptions())
	b.add(Request{Prompt: prompt(5, 0), Sampling: upTo(4)}, Request{Prompt: prompt(6, 1), Sampling: upTo(9)})
	assert.Equal(t, []string{"prefill 5", "prefill 6"}, b.stepRuns())

	b.add(Request{Prompt: prompt(40, 2), Sampling: upTo(9)}, Request{Prompt: prompt(9, 3), Sampling: upTo(9)})
	for _, want := range [][]string{
		{"decode 2", "prefill 16"},
		{"decode 2", "prefill 16"},
		{"decode 2", "prefill 8"},
		{"decode 2", "prefill 9"},
		{"decode 3"},
	} {
		assert.Equal(t, want, b.stepRuns())
	}
}

func TestACallerThatLeavesFreesItsSlotWithinAStep(t *testing.T) {
	options := roomyOptions()
	options.MaxSequences = 1
	b := newBatch(&fakeModel{}, options)
	running, queued := b.add(Request{Prompt: prompt(1, 0), Sampling: upTo(99)}), b.add(Request{Prompt: prompt(2, 0), Sampling: upTo(99)})
	b.add(Request{Prompt: prompt(3, 0), Sampling: upTo(99)})
	assert.Equal(t, []string{"prefill 1"}, b.stepRuns())
	running.Close()
	queued.Close()
	assert.Equal(t, []string{"prefill 3"}, b.stepRuns())
}

func TestASharedStartIsReadOnce(t *testing.T) {
	options := roomyOptions()
	options.PrefillTokens, options.PrefixTokens = 1000, 500
	b := newBatch(&fakeModel{}, options)
	for _, turn := range []struct {
		prompt []int32
		want   string
	}{
		{prompt(200, 0), "prefill 200"},
		{prompt(200, 0), "prefill 1"},
		{append(prompt(150, 0), 5, 5, 5), "prefill 3"},
		{prompt(300, 0), "prefill 100"},
		{prompt(200, 1), "prefill 200"},
		{prompt(301, 0), "prefill 1"},
		{prompt(100, 2), "prefill 100"}, // This pushes out the one used longest ago.
		{prompt(301, 0), "prefill 1"},
		{prompt(200, 1), "prefill 200"},
	} {
		b.add(Request{Prompt: turn.prompt, Sampling: upTo(1)})
		assert.Equal(t, []string{turn.want}, b.stepRuns())
	}
}

func TestTheCacheShrinksAfterALongSequenceLeaves(t *testing.T) {
	model := &fakeModel{}
	options := roomyOptions()
	options.PrefillTokens = 4096
	b := newBatch(model, options)
	b.add(Request{Prompt: prompt(4000, 0), Sampling: upTo(1)}, Request{Prompt: prompt(3, 0), Sampling: upTo(200)})
	b.step()
	require.GreaterOrEqual(t, model.size.Tokens, 4000)
	for range shrinkAfter {
		b.step()
	}
	assert.Equal(t, CacheSize{Slots: 1, Tokens: 128}, model.size)
}

func TestEveryRequestEndsOnceWithItsOwnText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		total := rapid.Int64Range(300, 3000).Draw(t, "budget")
		model, budget := &fakeModel{}, memory.New(total)
		encodes := rapid.Bool().Draw(t, "encodes")
		b := newBatch(model, Options{
			MaxSequences: rapid.IntRange(1, 8).Draw(t, "sequences"), PrefillTokens: rapid.IntRange(1, 50).Draw(t, "chunk"),
			MaxContext: 200, MaxSource: map[bool]int{true: 100}[encodes], PrefixTokens: 250, MaxTokens: int(total), TokenBytes: 1, Budget: budget,
		})
		step := func() bool {
			worked := b.step()
			require.Equal(t, total, budget.Free()+int64(model.size.Slots*(model.size.Tokens+model.size.Source)+model.saved), "free plus held is the capacity")
			require.LessOrEqual(t, len(b.running), min(model.size.Slots, b.options.MaxSequences))
			return worked
		}

		var jobs []*Job
		closed := map[*Job]bool{}
		for i := range rapid.IntRange(1, 20).Draw(t, "jobs") {
			request := Request{Prompt: prompt(rapid.IntRange(1, 100).Draw(t, "prompt"), int32(i%3)), Sampling: upTo(rapid.IntRange(1, 100).Draw(t, "new"))}
			request.Sampling.EOS = []int32{0}
			if encodes {
				request.Source, request.Prompt = request.Prompt, []int32{1}
			}
			if request.Beams.Beams = rapid.IntRange(1, 4).Draw(t, "beams"); !b.options.CanHold(&request) {
				request.Beams.Beams = 1
			}
			jobs = append(jobs, b.add(request))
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
		require.Empty(t, b.waiting)
		for _, job := range jobs {
			want := continuation(job.sequences[0].Request)
			require.True(t, closed[job] || len(job.backlog) == len(want), "job cut short: %v", context.Cause(job.ctx))
			for i, event := range job.backlog {
				require.Equal(t, want[i], event.Token)
				require.Equal(t, i == len(want)-1, event.Finish != Unfinished)
			}
			job.Close()
		}
	})
}

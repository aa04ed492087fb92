package engine

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (b *batch) add(requests ...Request) *Job {
	job := newJob(context.Background(), requests, func() {})
	b.waiting.add("", job)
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

func TestALoneSequenceTakesTheNextSlotBesideBulkJobs(t *testing.T) {
	options := roomyOptions()
	options.MaxSequences = 1
	b := newBatch(&fakeModel{}, options)
	ofLength := func(tokens int) Request { return Request{Prompt: prompt(tokens, 0), Sampling: upTo(1)} }
	for tokens := 1; tokens <= 3; tokens++ {
		b.add(slices.Repeat([]Request{ofLength(tokens)}, 1024)...)
	}
	for range 6 {
		b.step()
	}
	for turn := range 9 {
		b.add(ofLength(9))
		assert.Equal(t, []string{"prefill 9"}, b.stepRuns())
		assert.Equal(t, []string{fmt.Sprint("prefill ", turn%3+1)}, b.stepRuns())
	}
}

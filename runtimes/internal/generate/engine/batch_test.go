package engine

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (b *batch) add(requests ...Request) *Job { return b.addFor("", requests...) }

func (b *batch) addFor(caller string, requests ...Request) *Job {
	job := newJob(context.Background(), requests, func() {})
	b.waiting.add(caller, job)
	return job
}

// stepRuns takes one step and returns its runs.
func (b *batch) stepRuns() []string {
	model := b.model.(*fakeModel)
	model.runs = nil
	b.step()
	return model.runs
}

func TestDecodingAndPromptsShareARun(t *testing.T) {
	b := newBatch(newFake(roomyOptions()), roomyOptions())
	b.add(Request{Prompt: prompt(5, 0), Sampling: upTo(4)}, Request{Prompt: prompt(6, 1), Sampling: upTo(9)})
	assert.Equal(t, []string{"[5 6]"}, b.stepRuns())

	b.add(Request{Prompt: prompt(40, 2), Sampling: upTo(9)}, Request{Prompt: prompt(30, 3), Sampling: upTo(9)})
	for _, want := range []string{"[1 1 16]", "[1 1 16]", "[1 1 8]", "[1 1 16]", "[1 1 14]", "[1 1 1]"} {
		assert.Equal(t, []string{want}, b.stepRuns())
	}
}

func TestAShortPromptPassesLongOnes(t *testing.T) {
	b := newBatch(newFake(roomyOptions()), roomyOptions())
	long := Request{Prompt: prompt(4000, 0), Sampling: upTo(1)}
	b.add(long)
	b.step()
	b.add(long)
	short := b.add(Request{Prompt: prompt(3, 1), Sampling: upTo(1)})
	assert.Equal(t, []string{"[4 3]"}, b.stepRuns())
	assert.Len(t, short.backlog, 1)
}

func TestACallerThatLeavesFreesItsPlaceWithinAStep(t *testing.T) {
	options := roomyOptions()
	options.MaxSequences = 1
	b := newBatch(newFake(options), options)
	running, queued := b.add(Request{Prompt: prompt(1, 0), Sampling: upTo(99)}), b.add(Request{Prompt: prompt(2, 0), Sampling: upTo(99)})
	b.add(Request{Prompt: prompt(3, 0), Sampling: upTo(99)})
	assert.Equal(t, []string{"[1]"}, b.stepRuns())
	running.Close()
	queued.Close()
	assert.Equal(t, []string{"[3]"}, b.stepRuns())
}

func TestASharedStartIsReadOnce(t *testing.T) {
	options := roomyOptions()
	options.PrefillTokens, options.PrefixTokens = 1000, 500
	b := newBatch(newFake(options), options)
	for _, turn := range []struct {
		prompt []int32
		owner  Owner
		want   string
	}{
		{prompt: prompt(200, 0), want: "[200]"},
		{prompt: prompt(200, 0), want: "[10]"},
		{prompt: append(prompt(150, 0), 5, 5, 5), want: "[3]"},
		{prompt: prompt(300, 0), want: "[100]"},
		{prompt: prompt(200, 1), want: "[200]"},
		{prompt: prompt(301, 0), want: "[1]"},
		{prompt: prompt(100, 2), want: "[100]"}, // This pushes out half of the one used longest ago.
		{prompt: prompt(301, 0), want: "[1]"},
		{prompt: prompt(200, 1), want: "[100]"},
		{prompt: prompt(200, 1), owner: Owner{Caller: "other"}, want: "[200]"},
		{prompt: prompt(200, 1), owner: Owner{Salt: "other"}, want: "[200]"},
	} {
		b.add(Request{Prompt: turn.prompt, Owner: turn.owner, Sampling: upTo(1)})
		assert.Equal(t, []string{turn.want}, b.stepRuns())
	}
}

func (b *batch) finish() {
	for b.step() {
	}
}

func TestAReplyIsKeptAndDraftedUnlessAHandlerHidesIt(t *testing.T) {
	for private, want := range map[bool]string{false: "[5]", true: "[105]"} {
		options := roomyOptions()
		options.PrefillTokens, options.PrefixTokens, options.DraftTokens = 1000, 500, 8
		b, first := newBatch(newFake(options), options), Request{Prompt: prompt(100, 0), Sampling: upTo(105), Private: private}
		b.add(first)
		b.finish()
		assert.Equal(t, private, b.counts.DraftTokens == 0)
		b.add(Request{Prompt: slices.Concat(first.Prompt, continuation(first)), Sampling: upTo(1)})
		assert.Equal(t, []string{want}, b.stepRuns())
	}
}

func TestACallsSequencesSharePromptsEvenIfNoneAreKept(t *testing.T) {
	options := roomyOptions()
	options.PrefillTokens, options.MaxSource = 1000, 100
	b, request := newBatch(newFake(options), options), Request{Prompt: prompt(103, 0), Sampling: upTo(3)}
	b.add(request, request, request)
	b.add(request)
	assert.Equal(t, []string{"[103 103]"}, b.stepRuns())
	assert.Equal(t, []string{"[1 1 3 3]"}, b.stepRuns())
	assert.Equal(t, 2*10+4, b.cache.Held())
	b.finish()

	request.Prompt, request.Source = prompt(1, 0), prompt(100, 0)
	b.add(request, request, request)
	assert.Equal(t, []string{"source 100", "[1 1 1]"}, b.stepRuns())
	assert.Equal(t, 10+3, b.cache.Held())
}

func TestBeamsShareTheirPrompt(t *testing.T) {
	options, search := roomyOptions(), Request{Prompt: prompt(103, 0), Sampling: upTo(5)}
	options.PrefillTokens, search.Sampling.NumBeams = 1000, 4
	b := newBatch(newFake(options), options)
	b.add(search)
	assert.Equal(t, []string{"[103]"}, b.stepRuns())
	assert.Equal(t, []string{"[1 1 1 1]"}, b.stepRuns())
	assert.LessOrEqual(t, b.cache.Held(), 10+4)
}

func TestTheCacheShrinksAfterALongSequenceLeaves(t *testing.T) {
	options := roomyOptions()
	options.PrefillTokens, options.PrefixTokens = 4096, 20
	model := newFake(options)
	b := newBatch(model, options)
	b.add(Request{Prompt: prompt(3, 1), Sampling: upTo(200)}, Request{Prompt: prompt(4000, 0), Sampling: upTo(1)})
	for range 2 {
		b.step()
	}
	require.GreaterOrEqual(t, model.blocks(), 400)
	for range shrinkAfter {
		b.step()
	}
	assert.Less(t, model.blocks(), 20)
	b.add(Request{Prompt: prompt(21, 0), Sampling: upTo(1)})
	assert.Equal(t, []string{"[1 1]"}, b.stepRuns())
}

func TestALoneSequenceTakesTheNextPlaceBesideBulkJobs(t *testing.T) {
	options := roomyOptions()
	options.MaxSequences = 1
	b := newBatch(newFake(options), options)
	ofLength := func(tokens int) Request { return Request{Prompt: prompt(tokens, 0), Sampling: upTo(1)} }
	for tokens := 1; tokens <= 3; tokens++ {
		b.add(slices.Repeat([]Request{ofLength(tokens)}, 1024)...)
	}
	for range 6 {
		b.step()
	}
	for turn := range 9 {
		b.add(ofLength(9))
		assert.Equal(t, []string{"[9]"}, b.stepRuns())
		assert.Equal(t, []string{fmt.Sprint([]int{turn%3 + 1})}, b.stepRuns())
	}
}

func TestPassingDoesNotCostACallerItsTurn(t *testing.T) {
	b, long := newBatch(newFake(roomyOptions()), roomyOptions()), Request{Prompt: prompt(160, 0), Sampling: upTo(1)}
	b.addFor("bulk", slices.Repeat([]Request{long}, 40)...)
	b.step()
	own := b.addFor("mixed", long)
	for step := range 40 {
		if step%4 == 0 {
			b.addFor("mixed", Request{Prompt: prompt(2, 1), Sampling: upTo(1)})
		}
		b.step()
	}
	assert.Len(t, own.backlog, 1)
}

func TestAPrefixThatIsAlwaysHeldDoesNotPinTheCache(t *testing.T) {
	options := roomyOptions()
	options.PrefillTokens, options.PrefixTokens = 100, 20
	model, chat := newFake(options), Request{Prompt: prompt(25, 5), Sampling: upTo(25)}
	b := newBatch(model, options)
	b.add(Request{Prompt: prompt(2000, 0), Sampling: upTo(1)})
	var jobs []*Job
	for step := range 200 {
		if b.step(); step%10 == 0 {
			jobs = append(jobs, b.add(chat))
		}
	}
	assert.Less(t, model.blocks(), 40)
	b.finish()
	for _, job := range jobs {
		assert.True(t, slices.EqualFunc(job.backlog, continuation(chat), func(e Event, token int32) bool { return e.Token == token }))
	}
}

func TestASequelKeepsItsSourceUnlessItsBeamsMustWait(t *testing.T) {
	options := roomyOptions()
	options.PrefillTokens, options.MaxSource = 1000, 100
	var seen []int32
	sequel := Request{Prompt: prompt(3, 5), Sampling: upTo(2)}
	first := Request{Prompt: prompt(1, 0), Source: prompt(100, 0), Sampling: upTo(1), Then: func(events []Event) *Request {
		seen = append(seen, events[0].Token)
		return &sequel
	}}
	b := newBatch(newFake(options), options)
	job := b.add(first)
	assert.Equal(t, []string{"source 100", "[1]"}, b.stepRuns())
	assert.Equal(t, continuation(first), seen)
	assert.Empty(t, job.backlog)
	assert.Equal(t, []string{"[3]"}, b.stepRuns())
	b.finish()
	assert.Len(t, job.backlog, 2)

	sequel.Sampling.NumBeams = options.MaxSequences
	b.add(Request{Prompt: prompt(1, 0), Source: prompt(7, 0), Sampling: upTo(2)})
	b.add(first)
	assert.Equal(t, []string{"source 7", "source 100", "[1 1]"}, b.stepRuns())
	assert.Equal(t, []string{"[1]"}, b.stepRuns())
	assert.Equal(t, []string{"source 100", "[3]"}, b.stepRuns())
}

func TestSpectrogramsOfOneLengthAreEncodedApart(t *testing.T) {
	options := roomyOptions()
	options.PrefillTokens, options.MaxSource = 1000, 100
	one := Request{Prompt: prompt(1, 0), Source: make([]int32, 20), Features: []float32{1}, Sampling: upTo(2)}
	other := one
	other.Features = []float32{2}
	b := newBatch(newFake(options), options)
	b.add(one, other, one)
	assert.Equal(t, []string{"source 20", "source 20", "[1 1 1]"}, b.stepRuns())
}

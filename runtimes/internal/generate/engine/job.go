package engine

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
)

// Request is one sequence to generate.
type Request struct {
	// Prompt is never written to, so requests may share one.
	Prompt []int32
	// Source is what an encoder-decoder encodes. Prompt is then its start token.
	Source []int32
	// Features are the source of a model that reads a spectrogram. Source then only counts its positions.
	Features []float32
	// Adapter, unless nil, changes the model for this sequence. It is the same in all of a job.
	Adapter *Adapter
	// Owner alone may reuse what is kept of the prompt.
	Owner Owner
	// Private says that the caller may not see the whole prompt or the whole reply. The time
	// that drafts or a kept reply save would tell what is in them, so it has neither.
	Private  bool
	Sampling sample.Options
	// Results are how many of a beam search's best arrive, once it is over.
	Results int
	// Deadline, unless zero, makes the first token past it the last.
	Deadline time.Time
	// Logprobs scores each generated token, and TopTokens of its rivals unless
	// this is a search. ScorePrompt scores the prompt.
	Logprobs, ScorePrompt bool
	TopTokens             int
	// Then, unless nil, is given all the events of a paged sequence with a source, once it has ended. If it
	// returns a request, that runs next on the same source, which is not encoded again, and the reader
	// never sees those events. The whole batch waits for it, so it must be quick.
	Then func([]Event) *Request
}

// onlyScores is true of a request for no new tokens. Its one event has no token.
func (r *Request) onlyScores() bool {
	return r.Sampling.MaxNewTokens == 0 && r.Source == nil && r.width() == 1
}

// width is how many rows it takes.
func (r *Request) width() int { return max(r.Sampling.NumBeams, 1) }

// Event is one generated token.
type Event struct {
	// Output counts through the job's requests, and through each one's results.
	Output int
	Token  int32
	// Logprob is before the temperature and, unless the sampling has ScoresShaped, before the penalties.
	Logprob float32
	Top     []sample.Scored
	// PromptLogprobs and PromptTop start at the prompt's second token.
	PromptLogprobs []float32
	PromptTop      [][]sample.Scored
	// Reused counts the prompt's tokens that another sequence had computed.
	Reused int
	// Finish is empty while more tokens follow. Only a beam ends at a stop
	// string here: other sequences are stopped by their reader.
	Finish codecs.FinishReason
}

// maxBacklog is how many events a job's reader may fall behind.
const maxBacklog = 1 << 16

// ErrSlowReader ends a job whose reader fell too far behind.
var ErrSlowReader = errors.New("the reply was read too slowly")

// Job is one caller's sequences. One goroutine reads it, and then closes it.
type Job struct {
	ctx       context.Context
	end       context.CancelCauseFunc
	sequences []*sequence
	ready     chan struct{}
	endWait   func()
	// admitted counts the sequences that have left the queue, whose lock guards it.
	admitted int

	mu      sync.Mutex
	backlog []Event

	// The rest belongs to the reader.
	taken []Event
	next  int
	// outputs holds each output's sequence, until it ends.
	outputs []*sequence
	open    int
}

func newJob(ctx context.Context, requests []Request, wakeEngine func()) *Job {
	job := &Job{ready: make(chan struct{}, 1), endWait: runtimes.BeginWait(ctx)}
	job.ctx, job.end = context.WithCancelCause(ctx)
	context.AfterFunc(job.ctx, wakeEngine)
	now := time.Now()
	for _, request := range requests {
		s := &sequence{Request: request, job: job, output: len(job.outputs), since: now}
		job.sequences = append(job.sequences, s)
		for range max(request.Results, 1) {
			job.outputs = append(job.outputs, s)
		}
	}
	job.open = len(job.outputs)
	return job
}

// Next waits for a token. It returns io.EOF once every sequence has ended.
func (j *Job) Next() (Event, error) {
	for j.open > 0 {
		if j.next == len(j.taken) {
			if err := j.refill(); err != nil {
				return Event{}, err
			}
			continue
		}
		event := j.taken[j.next]
		j.next++
		if j.outputs[event.Output] == nil {
			continue
		}
		if event.Finish != "" {
			j.Stop(event.Output)
		}
		return event, nil
	}
	return Event{}, io.EOF
}

func (j *Job) refill() error {
	select {
	case <-j.ctx.Done():
		return context.Cause(j.ctx)
	case <-j.ready:
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.taken, j.backlog, j.next = j.backlog, j.taken[:0], 0
	return nil
}

// Stop ends one output early. Next returns no more of its tokens.
func (j *Job) Stop(output int) {
	if s := j.outputs[output]; s != nil {
		j.outputs[output] = nil
		j.open--
		s.stopped.Store(true)
	}
}

// Close ends every sequence that is left.
func (j *Job) Close() {
	j.endWait()
	j.end(context.Canceled)
}

// deliver never waits for the reader.
func (j *Job) deliver(events ...Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.backlog) >= maxBacklog {
		j.end(ErrSlowReader)
		return
	}
	j.backlog = append(j.backlog, events...)
	select {
	case j.ready <- struct{}{}:
	default:
	}
}

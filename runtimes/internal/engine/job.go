package engine

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/ortserve/ortserve/runtimes/internal/sample"
)

// Request is one sequence to generate.
type Request struct {
	// Prompt is never written to, so requests may share one.
	Prompt       []int32
	MaxNewTokens int
	Sampling     sample.Options
	// Deadline, unless zero, makes the first token past it the last.
	Deadline time.Time
	Logprobs bool
}

// Finish says why a sequence ended.
type Finish uint8

// The zero Finish means that more tokens follow.
const (
	Unfinished Finish = iota
	ReachedEOS
	ReachedLength
	ReachedDeadline
)

// Event is one generated token.
type Event struct {
	// Request is the sequence's place among the job's requests.
	Request int
	Token   int32
	// Logprob is the model's own, before penalties and temperature.
	Logprob float32
	Finish  Finish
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

	mu      sync.Mutex
	backlog []Event

	// The rest belongs to the reader.
	taken []Event
	next  int
	ended []bool
	open  int
}

func newJob(ctx context.Context, requests []Request, wakeEngine func()) *Job {
	job := &Job{ready: make(chan struct{}, 1), ended: make([]bool, len(requests)), open: len(requests)}
	job.ctx, job.end = context.WithCancelCause(ctx)
	context.AfterFunc(job.ctx, wakeEngine)
	now := time.Now()
	for i, request := range requests {
		job.sequences = append(job.sequences, &sequence{Request: request, job: job, index: i, since: now})
	}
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
		if j.ended[event.Request] {
			continue
		}
		if event.Finish != Unfinished {
			j.Stop(event.Request)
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

// Stop ends one sequence early. Next returns no more of its tokens.
func (j *Job) Stop(request int) {
	if !j.ended[request] {
		j.ended[request] = true
		j.open--
		j.sequences[request].stopped.Store(true)
	}
}

// Close ends every sequence that is left.
func (j *Job) Close() { j.end(context.Canceled) }

// deliver never waits for the reader.
func (j *Job) deliver(event Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.backlog) >= maxBacklog {
		j.end(ErrSlowReader)
		return
	}
	j.backlog = append(j.backlog, event)
	select {
	case j.ready <- struct{}{}:
	default:
	}
}

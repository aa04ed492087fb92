package engine

import (
	"slices"
	"sync"

	"github.com/ortserve/ortserve/runtimes/internal/turns"
)

// queue holds the sequences that wait to run. Any goroutine may add to it,
// and only the engine's takes from it.
type queue struct {
	mu   sync.Mutex
	jobs *turns.Queue[*Job]
	// preempted sequences have had their turn, and go first.
	preempted []*sequence
}

func (q *queue) check(caller string, sequences int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.jobs.Check(caller, sequences)
}

func (q *queue) add(caller string, job *Job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.jobs.Add(caller, job, len(job.sequences))
}

func (q *queue) putBack(s *sequence) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.preempted = slices.Insert(q.preempted, 0, s)
}

func (q *queue) len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.preempted) + q.jobs.Waiting()
}

// heads lists up to so many: the preempted sequences and then each job's next, from the one whose turn it is.
func (q *queue) heads(most int) []*sequence {
	q.mu.Lock()
	defer q.mu.Unlock()
	heads := slices.Clone(q.preempted[:min(most, len(q.preempted))])
	for job := range q.jobs.All() {
		if len(heads) == most {
			break
		}
		heads = append(heads, job.sequences[job.admitted])
	}
	return heads
}

// take removes one of the heads. One that passes leaves its caller's turn to the caller's longer prompts.
func (q *queue) take(s *sequence, passes bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.Index(q.preempted, s); i >= 0 {
		q.preempted = slices.Delete(q.preempted, i, i+1)
		return
	}
	s.job.admitted++
	if left := len(s.job.sequences) - s.job.admitted; passes {
		q.jobs.SetLeft(s.job, left)
	} else {
		q.jobs.Serve(s.job, left)
	}
}

// dropGone forgets the sequences that nobody waits for.
func (q *queue) dropGone() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.preempted = slices.DeleteFunc(q.preempted, (*sequence).gone)
	var gone []*Job
	for job := range q.jobs.All() {
		if job.ctx.Err() != nil {
			gone = append(gone, job)
		}
	}
	for _, job := range gone {
		q.jobs.SetLeft(job, 0)
	}
}

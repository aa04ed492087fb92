package engine

import (
	"slices"
	"sync"

	"github.com/ortserve/ortserve/runtimes/internal/turns"
)

// queue holds the sequences that wait for a slot. Any goroutine may add to it,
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

// first is the sequence whose turn it is, or nil.
func (q *queue) first() *sequence {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.preempted) > 0 {
		return q.preempted[0]
	}
	if job := q.jobs.First(); job != nil {
		return job.sequences[job.admitted]
	}
	return nil
}

// take removes what first returned.
func (q *queue) take(s *sequence) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.preempted) > 0 {
		q.preempted = slices.Delete(q.preempted, 0, 1)
		return
	}
	s.job.admitted++
	q.jobs.Serve(s.job, len(s.job.sequences)-s.job.admitted)
}

// some lists up to so many of the sequences.
func (q *queue) some(most int) []*sequence {
	q.mu.Lock()
	defer q.mu.Unlock()
	found := slices.Clone(q.preempted[:min(most, len(q.preempted))])
	for job := range q.jobs.All() {
		if len(found) == most {
			break
		}
		left := job.sequences[job.admitted:]
		found = append(found, left[:min(most-len(found), len(left))]...)
	}
	return found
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

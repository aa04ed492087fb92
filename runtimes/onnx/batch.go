package onnx

import (
	"context"
	"errors"
	"time"

	"github.com/ortserve/ortserve/runtimes/internal/turns"
	v2 "github.com/ortserve/ortserve/v2"
)

// queue is the calls of one shape that wait to share a run. The scheduler's
// mutex guards its members, and it lives only while it has some.
type queue struct {
	key     string
	members *turns.Queue[*member]
	// changed wakes the queue's dispatcher, and emptied ends it.
	changed chan struct{}
	emptied context.CancelFunc
}

// batch is the calls that share one run.
type batch struct {
	members []*member
	// present counts those that have not left, under the scheduler's mutex. The last one cancels the run.
	present int
	cancel  context.CancelFunc
	// copied is closed when the members' inputs are no longer read.
	copied chan struct{}
}

type member struct {
	job
	// batch is nil while the member is queued.
	batch *batch
	// done is closed when the member has its outcome.
	done    chan struct{}
	results []v2.Tensor
	err     error
}

// errRunAlone tells a member that the shared run failed, perhaps for another's sake.
var errRunAlone = errors.New("run alone")

// runShared runs in a batch a job that is counted as waiting.
func (s *scheduler) runShared(ctx context.Context, j job) ([]v2.Tensor, error) {
	m := &member{job: j, done: make(chan struct{})}
	q := s.join(m)
	select {
	case <-ctx.Done():
		s.leave(q, m)
		return nil, ctx.Err()
	case <-m.done:
	}
	if errors.Is(m.err, errRunAlone) {
		j.stopWaiting = timeWait(ctx, s.waiting.Rejoin(j.client))
		return s.waitAndRun(ctx, j)
	}
	return m.results, m.err
}

func (s *scheduler) join(m *member) *queue {
	key := m.shapeKey()
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.open[key]
	if q == nil {
		ctx, emptied := context.WithCancel(context.Background())
		q = &queue{key: key, members: turns.NewQueue[*member](0), changed: make(chan struct{}, 1), emptied: emptied}
		s.open[key] = q
		s.batches.Go(func() { s.dispatch(ctx, q) })
	}
	q.members.Add(m.client, m, 1)
	s.notify(q)
	return q
}

// notify follows a change of members, and needs the mutex.
func (s *scheduler) notify(q *queue) {
	if q.members.Waiting() == 0 {
		delete(s.open, q.key)
		q.emptied()
	}
	select {
	case q.changed <- struct{}{}:
	default:
	}
}

func (s *scheduler) leave(q *queue, m *member) {
	s.mu.Lock()
	b := m.batch
	if b == nil {
		q.members.SetLeft(m, 0)
		m.stopWaiting()
		s.notify(q)
	} else if b.present--; b.present == 0 {
		b.cancel()
	}
	s.mu.Unlock()
	if b != nil {
		<-b.copied
	}
}

// dispatch cuts batches from a queue until it is empty. Calls still join while it waits for a slot.
func (s *scheduler) dispatch(ctx context.Context, q *queue) {
	for ctx.Err() == nil {
		s.mu.Lock()
		due, wait := s.due(q)
		s.mu.Unlock()
		if len(due) == 0 {
			select {
			case <-time.After(wait):
			case <-q.changed:
			}
		} else if s.slots.Enter(ctx, due[0].client) == nil && !s.startBatch(q) {
			s.slots.Leave()
		}
	}
}

// due is the queue's calls that should run now, or else how long they may wait. It needs the mutex.
func (s *scheduler) due(q *queue) (members []*member, wait time.Duration) {
	if q.members.Waiting() == 0 {
		return nil, 0
	}
	var sizes []int
	wait = s.policy.delay
	for m := range q.members.All() {
		size := 1
		if s.policy.byRows {
			size = int(m.rows)
		}
		members, sizes, wait = append(members, m), append(sizes, size), min(wait, s.policy.delay-time.Since(m.arrived))
		// One more than can fit shows that the batch is full.
		if len(members) > s.policy.maxSize {
			break
		}
	}
	return members[:s.policy.take(sizes, wait <= 0)], wait
}

// startBatch hands a slot to the calls that are due, if any still are.
func (s *scheduler) startBatch(q *queue) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	due, _ := s.due(q)
	if len(due) == 0 {
		return false
	}
	ctx, cancel := context.WithCancel(context.Background())
	b := &batch{members: due, present: len(due), cancel: cancel, copied: make(chan struct{})}
	for _, m := range b.members {
		m.batch = b
		q.members.Serve(m, 0)
		m.stopWaiting()
	}
	s.notify(q)
	s.batches.Go(func() {
		defer cancel()
		s.serve(ctx, b)
		s.slots.Leave()
		for _, m := range b.members {
			close(m.done)
		}
	})
	return true
}

func (s *scheduler) serve(ctx context.Context, b *batch) {
	members, started := b.members, time.Now()
	runAlone := func() {
		for _, m := range members {
			m.err = errRunAlone
		}
	}
	if len(members) > 1 && (s.rowsMixed.Load() || !s.tried.Load() && !s.try(ctx, members)) {
		close(b.copied)
		runAlone()
		return
	}
	inputs, outputs := mergeJobs(members)
	close(b.copied)
	results, err := s.run(ctx, inputs, outputs)
	switch {
	case len(members) == 1 && err != nil:
		members[0].err = blame(err)
		return
	case len(members) == 1:
		members[0].results = results
	case err != nil:
		runAlone()
		return
	default:
		if err := splitResults(results, members); err != nil {
			s.stopSharing(err)
			runAlone()
			return
		}
	}
	s.executions.Add(1)
	computed := time.Since(started)
	for _, m := range members {
		s.record(m.job, started, computed)
	}
}

// stopSharing ends batching for good.
func (s *scheduler) stopSharing(cause error) {
	if !s.rowsMixed.Swap(true) {
		reportUnbatched(s.logger, cause)
	}
}

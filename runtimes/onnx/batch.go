package onnx

import (
	"context"
	"errors"
	"slices"
	"time"

	v2 "github.com/ortserve/ortserve/v2"
)

// queue is the calls of one shape that wait to share a run. The scheduler's
// mutex guards its members, and it lives only while it has some.
type queue struct {
	key     string
	members []*member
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
		s.waiting.Add(1)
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
		q = &queue{key: key, changed: make(chan struct{}, 1), emptied: emptied}
		s.open[key] = q
		s.batches.Go(func() { s.dispatch(ctx, q) })
	}
	s.setMembers(q, append(q.members, m))
	return q
}

// setMembers needs the mutex.
func (s *scheduler) setMembers(q *queue, members []*member) {
	if q.members = members; len(members) == 0 {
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
		s.setMembers(q, slices.DeleteFunc(q.members, func(other *member) bool { return other == m }))
		s.waiting.Add(-1)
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
		count, wait := s.due(q)
		s.mu.Unlock()
		if count == 0 {
			select {
			case <-time.After(wait):
			case <-q.changed:
			}
		} else if s.acquire(ctx) == nil && !s.startBatch(q) {
			s.releaseSlot()
		}
	}
}

// due is how many of the queue's calls should run now, or else how long they may wait. It needs the mutex.
func (s *scheduler) due(q *queue) (count int, wait time.Duration) {
	if len(q.members) == 0 {
		return 0, 0
	}
	// One more than can fit shows that the batch is full.
	sizes := make([]int, min(len(q.members)-1, s.policy.maxSize)+1)
	for i := range sizes {
		if sizes[i] = 1; s.policy.byRows {
			sizes[i] = int(q.members[i].rows)
		}
	}
	wait = s.policy.delay - time.Since(q.members[0].arrived)
	return s.policy.take(sizes, wait <= 0), wait
}

// startBatch hands a slot to the calls that are due, if any still are.
func (s *scheduler) startBatch(q *queue) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	count, _ := s.due(q)
	if count == 0 {
		return false
	}
	ctx, cancel := context.WithCancel(context.Background())
	b := &batch{members: slices.Clone(q.members[:count]), present: count, cancel: cancel, copied: make(chan struct{})}
	for _, m := range b.members {
		m.batch = b
	}
	s.setMembers(q, slices.Delete(q.members, 0, count))
	s.waiting.Add(-int64(count))
	s.batches.Go(func() {
		defer cancel()
		s.serve(ctx, b)
		s.releaseSlot()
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

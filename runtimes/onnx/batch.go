package onnx

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ortserve/ortserve/runtimes/internal/setting"
	v2 "github.com/ortserve/ortserve/v2"
)

// batch is the calls that will share one run. It takes more until it is full
// or a slot is free and its delay is over.
type batch struct {
	key string
	// ctx ends when every member has left.
	ctx    context.Context
	cancel context.CancelFunc
	// full is closed when no more calls fit, copied when the members' inputs
	// are no longer read, and done when each member has its outcome.
	full, copied, done chan struct{}

	// The scheduler's mutex guards the rest. Once sealed, members is fixed.
	members []*member
	size    int64
	present int
	sealed  bool
}

type member struct {
	job
	results []v2.Tensor
	err     error
}

// errRunAlone tells a member that the shared run failed, perhaps for another's sake.
var errRunAlone = errors.New("run alone")

// runShared runs in a batch a job that is counted as waiting.
func (s *scheduler) runShared(ctx context.Context, j job) ([]v2.Tensor, error) {
	m := &member{job: j}
	b := s.join(m)
	select {
	case <-ctx.Done():
		s.leave(b, m)
		return nil, ctx.Err()
	case <-b.done:
	}
	if errors.Is(m.err, errRunAlone) {
		s.waiting.Add(1)
		return s.waitAndRun(ctx, j)
	}
	return m.results, m.err
}

func (s *scheduler) sizeOf(m *member) int64 {
	if s.policy.byRows {
		return m.rows
	}
	return 1
}

func (s *scheduler) join(m *member) *batch {
	key, limit := m.shapeKey(), int64(s.policy.maxSize)
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.open[key]
	if b != nil && b.size+s.sizeOf(m) > limit {
		s.stopFilling(b)
		b = nil
	}
	if b == nil {
		b = &batch{key: key, full: make(chan struct{}), copied: make(chan struct{}), done: make(chan struct{})}
		b.ctx, b.cancel = context.WithCancel(context.Background())
		s.open[key] = b
		s.batches.Go(func() { s.serve(b) })
	}
	b.members = append(b.members, m)
	b.present++
	if b.size += s.sizeOf(m); b.size == limit {
		s.stopFilling(b)
	}
	return b
}

// stopFilling needs the mutex.
func (s *scheduler) stopFilling(b *batch) {
	if s.open[b.key] == b {
		delete(s.open, b.key)
		close(b.full)
	}
}

func (s *scheduler) leave(b *batch, m *member) {
	s.mu.Lock()
	sealed := b.sealed
	if !sealed {
		b.members = slices.DeleteFunc(b.members, func(other *member) bool { return other == m })
		b.size -= s.sizeOf(m)
		s.waiting.Add(-1)
	}
	if b.present--; b.present == 0 {
		s.stopFilling(b)
		b.cancel()
	}
	s.mu.Unlock()
	if sealed {
		<-b.copied
	}
}

// seal fixes the batch's members, if any are left.
func (s *scheduler) seal(b *batch) []*member {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopFilling(b)
	b.sealed = true
	s.waiting.Add(-int64(len(b.members)))
	return b.members
}

func (s *scheduler) serve(b *batch) {
	defer close(b.done)
	defer b.cancel()
	if s.policy.delay > 0 {
		select {
		case <-time.After(s.policy.delay):
		case <-b.full:
		}
	}
	if s.acquire(b.ctx) != nil {
		return
	}
	defer s.releaseSlot()
	members := s.seal(b)
	if len(members) == 0 {
		return
	}
	started := time.Now()
	inputs, outputs := mergeJobs(members)
	close(b.copied)
	results, err := s.run(b.ctx, inputs, outputs)
	switch {
	case len(members) == 1 && err != nil:
		members[0].err = blame(err)
		return
	case len(members) == 1:
		members[0].results = results
	case err != nil || !s.distribute(results, members):
		for _, m := range members {
			m.err = errRunAlone
		}
		return
	}
	s.executions.Add(1)
	computed := time.Since(started)
	for _, m := range members {
		s.record(m.job, started, computed)
	}
}

// distribute gives each member its rows, or else ends batching for good.
func (s *scheduler) distribute(results []v2.Tensor, members []*member) bool {
	err := splitResults(results, members)
	if err != nil && !s.rowsMixed.Swap(true) {
		setting.Report(s.logger, "max_batch_size", "calls run one by one from now on, because "+err.Error())
	}
	return err == nil
}

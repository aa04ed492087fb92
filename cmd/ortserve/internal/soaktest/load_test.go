package soaktest

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	v2 "github.com/ortserve/ortserve/v2"
)

const (
	// withinQueue is how many texts are in flight while capacity is measured. An
	// eighth of the queue is for lone texts only, and a text that has just been
	// answered may count as waiting until the step ends.
	withinQueue = maxQueue*7/8 - 4
	// mostInFlight keeps the test from using up its ports if the server stops answering.
	mostInFlight = 1000
	// leavingShare is the calls that disconnect, on top of those that stay.
	leavingShare = 0.1
)

func (m *model) anyCall() *call { return &m.calls[rand.N(len(m.calls))] }

func (s *soak) check(c *call, got answer, err error) {
	if err != nil {
		s.fail("%v: %v", c, err)
	} else if !got.equals(c.alone) {
		s.fail("%v: got %#v, but alone %#v", c, got, c.alone)
	}
}

// askAgain repeats one of the calls of a model that has room for it.
func (s *soak) askAgain(ctx context.Context, m *model) {
	c := m.anyCall()
	got, err := c.send(ctx, func() {})
	s.check(c, got, err)
}

func onEach[T any](items []T, work func(T)) {
	var all sync.WaitGroup
	for _, item := range items {
		all.Go(func() { work(item) })
	}
	all.Wait()
}

// measure keeps a model as busy as it can be with no refusal, and notes its rate.
func (s *soak) measure(m *model, length time.Duration) {
	began := time.Now()
	var calling sync.WaitGroup
	var answers float64
	room := semaphore.NewWeighted(withinQueue)
	for ; answers == 0 || time.Since(began) < length; answers++ {
		c := m.anyCall()
		places := int64(max(len(c.texts), 1))
		if room.Acquire(s.ctx, places) != nil {
			break
		}
		calling.Go(func() {
			defer room.Release(places)
			got, err := c.send(s.ctx, func() {})
			s.check(c, got, err)
		})
	}
	calling.Wait()
	m.capacity = answers / time.Since(began).Seconds()
}

// overload has calls arrive at random at twice the model's capacity, however
// the earlier ones fare.
func (s *soak) overload(m *model, length time.Duration) {
	m.due += m.capacity * length.Seconds()
	var calling sync.WaitGroup
	defer calling.Wait()
	gap := float64(time.Second) / (2 * m.capacity)
	for began, at := time.Now(), time.Duration(0); at < length && s.ctx.Err() == nil; at += time.Duration(rand.ExpFloat64() * gap) {
		time.Sleep(at - time.Since(began))
		if m.inFlight.Load() >= mostInFlight {
			continue
		}
		m.offered.Add(1)
		m.inFlight.Add(1)
		calling.Go(func() {
			defer m.inFlight.Add(-1)
			s.stay(m)
		})
		if rand.Float64() < leavingShare {
			calling.Go(func() { s.leave(m) })
		}
	}
}

// isRefusal holds only for a 429 that came before any part of an answer.
func isRefusal(got answer, err error) bool {
	return v2.KindOf(err) == v2.Overloaded && got.equals(answer{}) && strings.Contains(err.Error(), "--max-queue")
}

func (s *soak) stay(m *model) {
	c := m.anyCall()
	got, err := c.send(withKey(s.ctx, []string{firstKey, secondKey}[rand.N(2)]), func() {})
	if isRefusal(got, err) {
		m.refused.Add(1)
		return
	}
	s.check(c, got, err)
	m.answered.Add(1)
}

// leave disconnects at a random time, which most often finds the call in the
// queue, or after a few parts of its reply.
func (s *soak) leave(m *model) {
	ctx, disconnect := context.WithCancel(s.ctx)
	defer disconnect()
	if rand.N(2) == 0 {
		defer time.AfterFunc(rand.N(100*time.Millisecond), disconnect).Stop()
	}
	c, parts := m.anyCall(), 1+rand.N(8)
	got, err := c.send(ctx, func() {
		if parts--; parts == 0 {
			disconnect()
		}
	})
	switch {
	case isRefusal(got, err):
	case v2.KindOf(err) == v2.Canceled && ctx.Err() != nil && strings.HasPrefix(c.alone.text, got.text):
		m.left.Add(1)
	default:
		s.check(c, got, err)
	}
}

package ort

import (
	"slices"
	"sync"
	"time"
)

// cores is the line of runs that use a thread pool. Pools that run at once
// displace each other's threads, so runs of like length go one after another.
// A run cannot be paused, so a much shorter one goes beside it instead, and the
// system's scheduler divides the cores between the two.
var cores line

const (
	minPatience = time.Millisecond
	maxPatience = 500 * time.Millisecond
)

type line struct {
	mutex sync.Mutex
	// turns are waiting or running, in order of arrival.
	turns []*turn
}

type turn struct {
	expected       time.Duration
	started, ended chan struct{}
	// start may be read once started is closed.
	start time.Time
}

// pace is how long a session's runs take. Its line guards it.
type pace struct{ expected time.Duration }

// note follows a short run at once and a long one slowly, so that reading a
// prompt does not make the next decoding step patient.
func (p *pace) note(took time.Duration) {
	if p.expected == 0 {
		p.expected = took
	}
	p.expected = min(took, 2*p.expected)
}

// takeTurn waits for the cores, if the session has a pool, and returns how to
// give them back. It stops waiting when canceled closes.
func (s *Session) takeTurn(canceled <-chan struct{}) (done func()) {
	if s.options.Threads <= 1 || s.options.Device.CUDA {
		return func() {}
	}
	if s.kernels != nil {
		s.kernels.Adapt()
	}
	return cores.take(&s.pace, canceled)
}

func (l *line) take(p *pace, canceled <-chan struct{}) (done func()) {
	l.mutex.Lock()
	own := &turn{expected: p.expected, started: make(chan struct{}), ended: make(chan struct{})}
	ahead := slices.Clone(l.turns)
	l.turns = append(l.turns, own)
	l.mutex.Unlock()

	patience := min(max(2*own.expected, minPatience), maxPatience)
	for _, other := range ahead {
		if other.expected <= patience {
			other.await(patience, canceled)
		}
	}
	own.start = time.Now()
	close(own.started)
	return func() {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		p.note(time.Since(own.start))
		l.turns = slices.DeleteFunc(l.turns, func(t *turn) bool { return t == own })
		close(own.ended)
	}
}

// await counts patience from the turn's start, so that a run which is longer
// than expected holds another model up once, not at every step.
func (t *turn) await(patience time.Duration, canceled <-chan struct{}) {
	select {
	case <-t.started:
	case <-canceled:
		return
	}
	select {
	case <-t.ended:
	case <-canceled:
	case <-time.After(patience - time.Since(t.start)):
	}
}

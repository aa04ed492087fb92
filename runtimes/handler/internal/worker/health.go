package worker

import (
	"fmt"
	"sync"
	"time"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	// briefOutage is how long a pool may have no worker before that is a fault.
	briefOutage = time.Second
	// leastPatience is how long calls wait for a restart, unless the first start was slow.
	leastPatience = 10 * time.Second
)

// health knows whether a pool has a worker, and if not, why and since when.
type health struct {
	language string

	mu       sync.Mutex
	alive    int
	patience time.Duration
	// outage is nil while a worker lives.
	outage *outage
	// refusing is closed when calls should stop waiting, and replaced when a worker returns.
	refusing chan struct{}
}

type outage struct {
	began      time.Time
	cause      string
	timer      *time.Timer
	isRefusing bool
}

func newHealth(language string) *health {
	return &health{language: language, patience: leastPatience, refusing: make(chan struct{})}
}

// allowFor has calls wait for restarts that are about as slow as this start.
func (h *health) allowFor(start time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.patience = max(h.patience, 2*start)
}

func (h *health) gain() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.alive++; h.outage != nil {
		h.outage.timer.Stop()
		if h.outage.isRefusing {
			h.refusing = make(chan struct{})
		}
		h.outage = nil
	}
}

func (h *health) lose(ending string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.alive--; h.alive > 0 {
		return
	}
	o := &outage{began: time.Now(), cause: fmt.Sprintf("the %s worker ended (%s), and its replacement is still starting", h.language, ending)}
	o.timer = time.AfterFunc(h.patience, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.outage == o {
			h.refuse()
		}
	})
	h.outage = o
}

func (h *health) failToRestart(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.outage != nil {
		h.outage.cause = fmt.Sprintf("the %s worker does not restart: %v", h.language, cause)
		h.refuse()
	}
}

// refuse needs h.mu.
func (h *health) refuse() {
	if !h.outage.isRefusing {
		h.outage.isRefusing = true
		close(h.refusing)
	}
}

// refusal is the error for a call that should not wait. While that is nil, the
// channel says when to ask again.
func (h *health) refusal() (<-chan struct{}, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.outage != nil && h.outage.isRefusing {
		return nil, h.outage.err()
	}
	return h.refusing, nil
}

func (h *health) fault() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch o := h.outage; {
	case o != nil && o.isRefusing:
		return o.err()
	case o != nil && time.Since(o.began) > briefOutage:
		return fmt.Errorf("%w; %w", o.err(), runtimes.ErrRecovering)
	}
	return nil
}

func (o *outage) err() error { return v2.Errorf(v2.NotReady, "%s", o.cause) }

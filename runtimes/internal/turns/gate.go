package turns

import (
	"context"
	"sync"
)

// Gate lets so many calls in at once, and has the others wait their turn. It
// is safe for concurrent use.
type Gate struct {
	mu   sync.Mutex
	free int
	// waiting holds a channel for each call, which is closed to let it in.
	waiting *Queue[chan struct{}]
}

// NewGate makes a gate with room for so many calls. Its users bound how many wait.
func NewGate(room int) *Gate { return &Gate{free: room, waiting: NewQueue[chan struct{}](0)} }

// TryEnter never waits, and passes nobody who does.
func (g *Gate) TryEnter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.takeFree()
}

func (g *Gate) takeFree() bool {
	if g.free == 0 {
		return false
	}
	g.free--
	return true
}

// Enter waits for the caller's turn. Unless it fails, Leave must follow.
func (g *Gate) Enter(ctx context.Context, caller string) error {
	g.mu.Lock()
	if g.takeFree() {
		g.mu.Unlock()
		return nil
	}
	turn := make(chan struct{})
	g.waiting.Add(caller, turn, 1)
	g.mu.Unlock()

	select {
	case <-turn:
		return nil
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case <-turn:
		g.passOn()
	default:
		g.waiting.SetLeft(turn, 0)
	}
	return ctx.Err()
}

// Leave lets the next call in.
func (g *Gate) Leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.passOn()
}

func (g *Gate) passOn() {
	next := g.waiting.First()
	if next == nil {
		g.free++
		return
	}
	g.waiting.Serve(next, 0)
	close(next)
}

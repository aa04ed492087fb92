package engine

import (
	"context"
	"sync"
	"time"
)

// Budget is memory that caches share with weights.
type Budget interface {
	Reserve(bytes int64) error
	Release(bytes int64)
	Free() int64
}

// Pool is what the caches of all engines on one budget hold. Unlike weights,
// that comes back, and so is worth waiting for.
type Pool struct {
	budget Budget

	mu   sync.Mutex
	held int64
	// engines holds each *Engine as a key.
	engines sync.Map
}

// NewPool makes the pool of a budget, which needs only one.
func NewPool(budget Budget) *Pool { return &Pool{budget: budget} }

// Ceiling is what would be free if no cache held anything.
func (p *Pool) Ceiling() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.budget.Free() + p.held
}

// Claim reserves bytes of the budget for weights. If only caches are in the
// way, it waits for as long as idle ones take to go.
func (p *Pool) Claim(ctx context.Context, bytes int64) error {
	for deadline := time.Now().Add(2 * idleRelease); ; time.Sleep(budgetRetry) {
		err := p.budget.Reserve(bytes)
		if err == nil || bytes > p.Ceiling() || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		p.askForPrefixes()
	}
}

// askForPrefixes has every engine give up its earlier prompts.
func (p *Pool) askForPrefixes() {
	for key := range p.engines.Range {
		if e := key.(*Engine); e.Stats().PrefixBytes > 0 {
			e.prefixesWanted.Store(true)
			e.signal()
		}
	}
}

func (p *Pool) reserve(bytes int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.budget.Reserve(bytes) != nil {
		return false
	}
	p.held += bytes
	return true
}

func (p *Pool) release(bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.budget.Release(bytes)
	p.held -= bytes
}

package worker

import (
	"context"
	"fmt"
	"time"
)

const (
	// A worker that ends by itself within shortLife, before any call, never really started.
	shortLife = 30 * time.Second
	// falseStartsAllowed in a row may be chance.
	falseStartsAllowed = 2
)

// isFalseStart leaves out a worker that took a call, so that no caller can delay a restart.
func (w *worker) isFalseStart() bool { return !w.wasCalled && time.Since(w.startedAt) < shortLife }

// slowCrashLoop counts the false starts in a row up to this ended worker's. Too
// many are a fault, and each waits longer for the next.
func (p *Pool) slowCrashLoop(ctx context.Context, ended *worker, before int) (falseStarts int) {
	if !ended.isFalseStart() {
		return 0
	}
	if before >= falseStartsAllowed {
		err := fmt.Errorf("it keeps ending before its first call (%s)", ended.ending())
		p.retryAfter(ctx, err, min(firstPause<<min(before, 10), lastPause))
	}
	return before + 1
}

// retryAfter reports a failed restart, and waits.
func (p *Pool) retryAfter(ctx context.Context, cause error, pause time.Duration) {
	p.options.Logger.Error("a "+p.program.Language+" worker did not start", "error", cause, "retry_in", pause)
	p.health.failToRestart(cause)
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
}

// Package heavy runs work whose cost shows only as it goes, such as compiling a
// grammar or rendering a template. Little of the costly kind runs at once in a
// process, which bounds its memory and leaves cores for decoding, and the cheap
// kind never waits for it.
package heavy

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/ortserve/ortserve/runtimes"
)

var (
	lightLane = newLane(max(2, runtime.GOMAXPROCS(0)))
	heavyLane = newLane(min(1+runtime.GOMAXPROCS(0)/8, 4))

	errCostly = errors.New("the work needs a turn in the heavy lane")
)

type stopKey struct{}

// Do runs work. If that calls [Declare], it is cancelled, and is run again from
// the start in its caller's turn, so that it holds nothing while it waits.
// Calls must not nest.
func Do(ctx context.Context, work func(context.Context) error) error {
	attempt, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err := lightLane.run(context.WithValue(attempt, stopKey{}, stop), work)
	if !errors.Is(context.Cause(attempt), errCostly) {
		return err
	}
	return heavyLane.run(ctx, work)
}

// Declare says that the work has passed some milliseconds or a few MiB. It
// returns ctx's error, with which the work must stop.
func Declare(ctx context.Context) error {
	if stop, isLight := ctx.Value(stopKey{}).(context.CancelCauseFunc); isLight {
		stop(errCostly)
	}
	return ctx.Err()
}

// lane runs so many works at once. No caller has more than that many in its
// line, so callers take turns.
type lane struct {
	width int64
	line  *semaphore.Weighted

	mu      sync.Mutex
	callers map[string]*backlog
}

type backlog struct {
	*semaphore.Weighted
	works int
}

func newLane(width int) *lane {
	return &lane{width: int64(width), line: semaphore.NewWeighted(int64(width)), callers: map[string]*backlog{}}
}

func (l *lane) run(ctx context.Context, work func(context.Context) error) error {
	caller := runtimes.Client(ctx)
	own := l.count(caller, 1)
	defer l.count(caller, -1)
	if err := own.Acquire(ctx, 1); err != nil {
		return err
	}
	defer own.Release(1)
	if err := l.line.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.line.Release(1)
	return work(ctx)
}

func (l *lane) count(caller string, change int) *backlog {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.callers[caller]
	if own == nil {
		own = &backlog{Weighted: semaphore.NewWeighted(l.width)}
		l.callers[caller] = own
	}
	if own.works += change; own.works == 0 {
		delete(l.callers, caller)
	}
	return own
}

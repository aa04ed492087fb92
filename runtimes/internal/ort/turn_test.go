package ort

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

const step = 10 * time.Millisecond

// runFor takes a turn of that length on the fake clock, and returns how long it waited.
func (l *line) runFor(p *pace, length time.Duration) time.Duration {
	arrived := time.Now()
	defer l.take(p, nil)()
	waited := time.Since(arrived)
	time.Sleep(length)
	return waited
}

func TestRunsOfLikeLengthTakeTurnsInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l line
		var models sync.WaitGroup
		waits := make([]time.Duration, 5)
		for i := range waits {
			models.Go(func() { waits[i] = l.runFor(&pace{step}, step) })
			synctest.Wait()
		}
		models.Wait()
		assert.Equal(t, []time.Duration{0, step, 2 * step, 3 * step, 4 * step}, waits)
		assert.Empty(t, l.turns)
	})
}

func TestStepsBesideLongRunsWaitAtMostOnceForEach(t *testing.T) {
	for name, test := range map[string]struct{ expected, length, wait time.Duration }{
		"a first run":              {0, time.Minute, minPatience + 2*step},
		"longer than its last":     {step, time.Minute, 4 * step},
		"known to be long":         {time.Minute, time.Minute, 0},
		"with another one waiting": {20 * step, 20 * step, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var l line
				var long sync.WaitGroup
				for range 2 {
					long.Go(func() { l.runFor(&pace{test.expected}, test.length) })
				}
				synctest.Wait()
				generator := &pace{step}
				assert.Equal(t, test.wait, l.runFor(generator, step))
				for range 100 {
					assert.Zero(t, l.runFor(generator, step))
				}
				long.Wait()
			})
		})
	}
}

func TestALongRunWaitsOnlyForStepsThatCameFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l line
		var generators sync.WaitGroup
		for range 3 {
			generators.Go(func() {
				for generator, i := (&pace{step}), 0; i < 100; i++ {
					l.runFor(generator, step)
				}
			})
		}
		synctest.Wait()
		assert.Equal(t, 3*step, l.runFor(&pace{time.Minute}, time.Minute))
		generators.Wait()
	})
}

func TestALongPromptDoesNotMakeTheNextStepPatient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l line
		var generator pace
		l.runFor(&generator, step)
		l.runFor(&generator, time.Minute)
		defer l.take(&pace{}, nil)()
		assert.Equal(t, 4*step, l.runFor(&generator, step))
	})
}

func TestACanceledRunStopsWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l line
		defer l.take(&pace{step}, nil)()
		go l.runFor(&pace{step}, 0)
		synctest.Wait()
		canceled, arrived := make(chan struct{}), time.Now()
		close(canceled)
		l.take(&pace{step}, canceled)()
		assert.Zero(t, time.Since(arrived))
	})
}

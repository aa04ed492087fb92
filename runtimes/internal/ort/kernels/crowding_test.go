package kernels

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// step is how long decoding a token takes one undisturbed thread.
const step = 10 * time.Millisecond

// stepper decodes by a clock of its own.
type stepper struct {
	crowding
	now time.Time
}

// run takes so many steps, and counts those that use the pool.
func (s *stepper) run(steps int, onPool, onOneThread time.Duration) (pooled int) {
	for range steps {
		took := onOneThread
		if !s.resting {
			took = onPool
			pooled++
		}
		s.now = s.now.Add(took)
		s.avoidPool(s.now, loopTimes{took, step})
	}
	return pooled
}

func TestAPoolRestsOnlyWhileItIsSlowerThanOneThread(t *testing.T) {
	const idle = step * 6 / 10
	var s stepper
	assert.Equal(t, 1000, s.run(1000, idle, step))
	assert.Equal(t, 1000, s.run(1000, step*21/20, step), "the estimate is too rough to act on")

	s.run(1, 20*step, step)
	assert.GreaterOrEqual(t, s.run(100, idle, step), 95, "one stall costs a few steps")

	assert.Greater(t, s.run(1000, 2*step, 3*step), 850, "one thread is slower still")
	assert.Less(t, s.run(1000, 2*step, step), 75, "one thread has a core to itself")

	s.run(int(maxRest/step), idle, step)
	assert.Equal(t, 1000, s.run(1000, idle, step), "the pool is back within the longest rest")
}

package kernels

import "time"

const (
	// trialLength spans several of the system's time slices.
	trialLength = 40 * time.Millisecond
	maxRest     = 16 * trialLength
	// leastSlowdown is the least that is acted on, since the estimates err by about that much.
	leastSlowdown = 1.1
)

// loopTimes are how long some loops took, and an estimate for one undisturbed thread.
type loopTimes struct{ took, alone time.Duration }

func (t loopTimes) slowdown() float64 { return float64(t.took) / float64(max(t.alone, 1)) }

// crowding rests a pool that is slower than one thread, as it is when every
// loop waits for a thread that has lost its core to other work or to a quota.
// Only a new trial shows whether that has passed. Rests start short, so that
// a moment's disturbance costs little.
type crowding struct {
	// times add up the trial or the rest so far.
	times    loopTimes
	resting  bool
	rest     time.Duration
	restEnds time.Time
	// toBeat is the slowdown during the last rest, for one thread may lack a core too. It fades.
	toBeat float64
}

// avoidPool takes the times of the loops since it last answered.
func (c *crowding) avoidPool(now time.Time, latest loopTimes) bool {
	c.times.took += latest.took
	c.times.alone += latest.alone
	if c.resting && now.Before(c.restEnds) || !c.resting && c.times.took < trialLength {
		return c.resting
	}
	switch slowdown := c.times.slowdown(); {
	case c.resting:
		c.resting, c.toBeat = false, slowdown
	case slowdown > max(c.toBeat, leastSlowdown):
		c.rest = min(max(2*c.rest, trialLength), maxRest)
		c.resting, c.restEnds = true, now.Add(c.rest)
	default:
		c.rest /= 4
		c.toBeat *= 0.95
	}
	c.times = loopTimes{}
	return c.resting
}

package speech

import (
	"context"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
)

// clock times a recording's tokens as one sequence, for the call's observer if it has one.
// It is a token behind, since only the next window tells that one was not the last.
type clock struct {
	observe       func(runtimes.Token)
	first, latest time.Time
	pending       runtimes.Token
}

func newClock(ctx context.Context) clock {
	return clock{observe: runtimes.TokenObserver(ctx), latest: time.Now()}
}

func (c *clock) tick(sofar codecs.Transcript) {
	if c.observe == nil {
		return
	}
	now := time.Now()
	if c.first.IsZero() {
		c.first = now
	} else {
		c.observe(c.pending)
	}
	c.pending = runtimes.Token{Count: sofar.GeneratedTokens, PromptTokens: sofar.PromptTokens, Waited: now.Sub(c.latest), SinceFirst: now.Sub(c.first)}
	c.latest = now
}

func (c *clock) finish(wasCut bool) {
	if c.pending.FinishReason = codecs.FinishEOS; wasCut {
		c.pending.FinishReason = codecs.FinishLength
	}
	if c.observe != nil {
		c.observe(c.pending)
	}
}

package generate

import (
	"context"
	"time"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

func (g *Model) Counts() runtimes.Counts {
	stats := g.Engine.Stats()
	cache := runtimes.CacheUse{Bytes: stats.CacheBytes, PrefixBytes: stats.PrefixBytes, MaxTokens: g.Limits.MaxTokens}
	if stats.CacheBytesNeeded > 0 {
		// The cache grows on demand, so what it has now says nothing of what is left.
		cache.Usage = min(float64(stats.CacheBytesNeeded)/(float64(stats.CacheBytes)+float64(g.Limits.Budget.Free())), 1)
	}
	return runtimes.Counts{
		Rows:       stats.Finished,
		Executions: stats.Runs,
		Queue:      v2.Timing{Count: stats.Admitted, Total: stats.QueueTime},
		Compute:    v2.Timing{Count: stats.Finished, Total: stats.ComputeTime},
		Steps:      stats.Decodes, StepRows: stats.DecodedRows, Preemptions: stats.Preemptions,
		SoughtTokens: stats.SoughtTokens, ReusedTokens: stats.ReusedTokens,
		Waiting: stats.Waiting, Running: stats.Running, Cache: cache,
	}
}

// tokenClock times one call's tokens for its observer, if it has one.
type tokenClock struct {
	observe func(runtimes.Token)
	began   time.Time
}

func newTokenClock(ctx context.Context) tokenClock {
	return tokenClock{runtimes.TokenObserver(ctx), time.Now()}
}

// tick reports the token that w has just written.
func (c tokenClock) tick(w *textWriter) {
	if c.observe == nil {
		return
	}
	previous := w.lastToken
	if w.lastToken = time.Now(); previous.IsZero() {
		previous = c.began
	}
	c.observe(runtimes.Token{
		Count: w.result.GeneratedTokens, PromptTokens: w.result.PromptTokens,
		Waited: w.lastToken.Sub(previous), FinishReason: w.result.FinishReason,
	})
}

package generate

import (
	"context"
	"time"

	"github.com/ortserve/ortserve/runtimes"
)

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
		previous, w.firstToken = c.began, w.lastToken
	}
	c.observe(runtimes.Token{
		Count: w.result.GeneratedTokens, PromptTokens: w.result.PromptTokens,
		Waited: w.lastToken.Sub(previous), SinceFirst: w.lastToken.Sub(w.firstToken), FinishReason: w.result.FinishReason,
	})
}

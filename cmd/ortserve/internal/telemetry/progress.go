package telemetry

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/ortserve/ortserve/runtimes"
)

// progress is what a model reports of one call, from any goroutine.
type progress struct {
	began                         time.Time
	promptTokens, generatedTokens atomic.Int64
	// queued and firstToken are durations.
	queued, firstToken atomic.Int64
	// outer, unless nil, is that of the ensemble whose step this call is.
	outer *progress
}

type progressKey struct{}

// within returns the context to run p's call in.
func (p *progress) within(ctx context.Context) context.Context {
	p.outer, _ = ctx.Value(progressKey{}).(*progress)
	return runtimes.WithWaitObserver(context.WithValue(ctx, progressKey{}, p), p.addWait)
}

func (p *progress) addWait(waited time.Duration) {
	for ; p != nil; p = p.outer {
		p.queued.Add(int64(waited))
	}
}

func (p *progress) addToken(token runtimes.Token) (isFirst bool) {
	if p.outer != nil {
		p.outer.addToken(token)
	}
	if token.Count == 1 {
		p.promptTokens.Add(int64(token.PromptTokens))
	}
	if isFirst = p.generatedTokens.Add(1) == 1; isFirst {
		p.firstToken.Store(int64(time.Since(p.began)))
	}
	return isFirst
}

func (p *progress) timeInQueue() time.Duration      { return time.Duration(p.queued.Load()) }
func (p *progress) timeToFirstToken() time.Duration { return time.Duration(p.firstToken.Load()) }

func (p *progress) logAttrs() []slog.Attr {
	queued := slog.Duration("queued", p.timeInQueue().Round(time.Microsecond))
	generated := p.generatedTokens.Load()
	if generated == 0 {
		return []slog.Attr{queued}
	}
	return []slog.Attr{
		slog.Int64("prompt_tokens", p.promptTokens.Load()), slog.Int64("generated_tokens", generated),
		queued, slog.Duration("first_token", p.timeToFirstToken().Round(time.Microsecond)),
	}
}

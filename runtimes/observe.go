package runtimes

import (
	"context"
	"sync"
	"time"

	"github.com/ortserve/ortserve/codecs"
)

// Token describes one generated token to an observer.
type Token struct {
	// Count is the sequence's generated tokens, this one included.
	Count        int
	PromptTokens int
	// Waited is the time since the sequence's previous token or, for its
	// first, since the model was called.
	Waited time.Duration
	// SinceFirst is the time since the sequence's first token.
	SinceFirst time.Duration
	// FinishReason is set on a sequence's last token.
	FinishReason codecs.FinishReason
}

type tokenObserverKey struct{}

// WithTokenObserver has models call observe for each token that they generate
// under ctx. It must be quick, and safe for concurrent use.
func WithTokenObserver(ctx context.Context, observe func(Token)) context.Context {
	return context.WithValue(ctx, tokenObserverKey{}, observe)
}

// TokenObserver returns ctx's observer, or nil.
func TokenObserver(ctx context.Context) func(Token) {
	observe, _ := ctx.Value(tokenObserverKey{}).(func(Token))
	return observe
}

type waitObserverKey struct{}

// WithWaitObserver has models call observe with the length of each wait in a
// queue under ctx. It must be quick, and safe for concurrent use.
func WithWaitObserver(ctx context.Context, observe func(time.Duration)) context.Context {
	return context.WithValue(ctx, waitObserverKey{}, observe)
}

// BeginWait is for a call that joins a queue. Call end, from any goroutine, when
// some of its work starts or its caller leaves. Only the first time counts.
func BeginWait(ctx context.Context) (end func()) {
	observe, _ := ctx.Value(waitObserverKey{}).(func(time.Duration))
	if observe == nil {
		return func() {}
	}
	began := time.Now()
	return sync.OnceFunc(func() { observe(time.Since(began)) })
}

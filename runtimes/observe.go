package runtimes

import (
	"context"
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

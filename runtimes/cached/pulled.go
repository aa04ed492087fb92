package cached

import "context"

type pullKey struct{}

// ForPull marks work that fills the cache for other processes, which may be
// unable to write to it, and so to record what they use.
func ForPull(ctx context.Context) context.Context { return context.WithValue(ctx, pullKey{}, true) }

// IsForPull reports whether ctx came from [ForPull].
func IsForPull(ctx context.Context) bool { return ctx.Value(pullKey{}) != nil }

package runtimes

import "context"

type callerKey struct{}

// WithCaller says who makes a request. What a model keeps of one caller's
// prompts is never used for another's. The name must be no secret.
func WithCaller(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, callerKey{}, name)
}

// Caller is empty where callers are not told apart.
func Caller(ctx context.Context) string {
	name, _ := ctx.Value(callerKey{}).(string)
	return name
}

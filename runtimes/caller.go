package runtimes

import (
	"cmp"
	"context"
)

type (
	callerKey  struct{}
	addressKey struct{}
)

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

type stepKey struct{}

// AsStep marks a call that an ensemble makes.
func AsStep(ctx context.Context) context.Context { return context.WithValue(ctx, stepKey{}, true) }

// IsStep says that another model may have written the call's inputs.
func IsStep(ctx context.Context) bool { return ctx.Value(stepKey{}) != nil }

// WithAddress says which machine a request comes from.
func WithAddress(ctx context.Context, host string) context.Context {
	return context.WithValue(ctx, addressKey{}, host)
}

// Client is who takes turns at a model's queue: the caller, or the address of
// one that has no name.
func Client(ctx context.Context) string {
	host, _ := ctx.Value(addressKey{}).(string)
	return cmp.Or(Caller(ctx), host)
}

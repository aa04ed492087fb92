package v2

import (
	"context"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/ortserve/ortserve/v2/internal/inflight"
)

// RequestMemory is a budget for the requests that are being read or run. Each
// is charged about four times its size, and more if it has many small values.
// One that does not fit is [Overloaded], or [TooLarge] if it never could. A
// share is kept for requests of up to 64 KiB.
type RequestMemory inflight.Budget

// NewRequestMemory makes a budget. Servers that are given the same one share it.
func NewRequestMemory(bytes int64) *RequestMemory {
	return (*RequestMemory)(inflight.New(bytes, func(cost int64, never bool) error {
		limit := humanize.IBytes(uint64(bytes))
		if never {
			return Errorf(TooLarge, "the request would take %s or more once decoded, too much of the %s that all requests share: "+
				"send less or raise --max-request-memory", humanize.IBytes(uint64(cost)), limit)
		}
		return Errorf(Overloaded, "other requests fill the %s that all share: retry, or raise --max-request-memory", limit)
	}))
}

// ChargeReply adds bytes to what ctx's request holds of its [RequestMemory],
// until the reply has been sent. Call it before the work that takes them. advice
// says how to ask for less, such as "lower top_k". A negative count gives back
// what an earlier call took. A context that did not come from a server is charged nothing.
func ChargeReply(ctx context.Context, bytes int64, advice string) error {
	hold := inflight.FromContext(ctx)
	if hold == nil {
		return nil
	}
	switch fits, cost, ever := hold.Grow(bytes); {
	case fits:
		innerCallOf(ctx).count(bytes)
		return nil
	case cost > ever:
		return Errorf(TooLarge, "the request and its reply could take %s of memory, and one request may have %s: %s, or raise --max-request-memory",
			humanize.IBytes(uint64(cost)), humanize.IBytes(uint64(ever)), advice)
	default:
		return Errorf(Overloaded, "the request and its reply could take %s of memory, and other requests leave less: retry, or raise --max-request-memory",
			humanize.IBytes(uint64(cost)))
	}
}

// OverdrawReply is [ChargeReply] for work that is under way and must not fail.
// It may pass the limit, which keeps new requests out meanwhile, so something
// else must bound it.
func OverdrawReply(ctx context.Context, bytes int64) {
	if hold := inflight.FromContext(ctx); hold != nil {
		hold.Overdraw(bytes)
		innerCallOf(ctx).count(bytes)
	}
}

type innerCall struct {
	outer   *innerCall
	charged atomic.Int64
}

type innerCallKey struct{}

func innerCallOf(ctx context.Context) *innerCall {
	call, _ := ctx.Value(innerCallKey{}).(*innerCall)
	return call
}

func (c *innerCall) count(bytes int64) {
	for ; c != nil; c = c.outer {
		c.charged.Add(bytes)
	}
}

// InnerCall gives the context for a call that one model makes to another, whose
// reply is not sent. charged is what that call holds of the request's memory,
// for its caller to give back.
func InnerCall(ctx context.Context) (_ context.Context, charged func() int64) {
	call := &innerCall{outer: innerCallOf(ctx)}
	return context.WithValue(ctx, innerCallKey{}, call), call.charged.Load
}

// IsInnerCall reports whether ctx came from [InnerCall].
func IsInnerCall(ctx context.Context) bool { return innerCallOf(ctx) != nil }

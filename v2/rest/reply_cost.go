package rest

import (
	"context"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/internal/inflight"
	"github.com/ortserve/ortserve/v2/rest/internal/wire"
)

// chargeJSON raises a request's charge to what its reply takes as text, which
// only the transport knows that it will be. A model may have charged that much already.
func chargeJSON(ctx context.Context, resp *v2.InferResponse, binary wire.BinaryOutputs) error {
	const smallBytes = 16 << 10
	// A buffer that grows is copied.
	cost, hold := 2*wire.DataTextBytes(resp.Outputs, binary), inflight.FromContext(ctx)
	if cost <= smallBytes || hold == nil {
		return nil
	}
	_, held, _ := hold.Grow(0)
	return v2.ChargeReply(ctx, max(0, cost-held), "ask for binary outputs, use gRPC, send a smaller input")
}

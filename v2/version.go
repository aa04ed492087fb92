package v2

import (
	"context"

	"github.com/ortserve/ortserve/v2/internal/served"
)

// ReportVersion tells the server which version of a model answers ctx's request,
// or that the model has none. Every reply over HTTP then names it in a header,
// whatever its API. Call it before the reply begins.
func ReportVersion(ctx context.Context, version string) { served.By(ctx, version) }

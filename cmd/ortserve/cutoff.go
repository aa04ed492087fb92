package main

import (
	"context"

	"github.com/ortserve/ortserve/models"
	v2 "github.com/ortserve/ortserve/v2"
)

var errCutOff = v2.Errorf(v2.NotReady, "the server is shutting down, and this call outlasted --drain-timeout; send it again")

// untilCutOff ends the calls that are running when cutOff does. Their
// connections stay open, so that each caller is told why.
func untilCutOff(cutOff context.Context, intercept models.Interceptor) models.Interceptor {
	return func(ctx context.Context, call *models.Call, run func(context.Context) error) error {
		return intercept(ctx, call, func(ctx context.Context) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(cutOff, cancel)()
			err := run(ctx)
			if err != nil && cutOff.Err() != nil {
				return errCutOff
			}
			return err
		})
	}
}

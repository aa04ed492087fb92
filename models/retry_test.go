package models

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestOnlyAFailureThatMayPassIsRetriedUnchanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for cause, mayPass := range map[error]bool{
			v2.Errorf(v2.NotReady, "cannot reach the Hub"): true,
			fmt.Errorf("write: %w", syscall.ENOSPC):        true,
			v2.Errorf(v2.Overloaded, "caches are full"):    true,
			v2.Errorf(v2.NotFound, "no such repository"):   false,
			errors.New("the graph is corrupt"):             false,
		} {
			h := newHarness(t, nil)
			h.options.Sources = []string{"org/m"}
			h.hook(func(context.Context, runtimes.Spec) error { return cause })
			require.Error(t, h.polled().started().StartupError())
			h.onLoad.Store(nil)
			h.pollOnce()
			h.pollOnce()
			assert.Equal(t, mayPass, h.ready(), cause.Error())
		}
	})
}

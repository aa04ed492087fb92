package models

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestOnlyAFailureThatMayPassIsRetriedUnchanged(t *testing.T) {
	for cause, mayPass := range map[error]bool{
		v2.Errorf(v2.NotReady, "cannot reach the Hub"): true,
		fmt.Errorf("write: %w", syscall.ENOSPC):        true,
		v2.Errorf(v2.Overloaded, "caches are full"):    true,
		v2.Errorf(v2.NotFound, "no such repository"):   false,
		errors.New("the graph is corrupt"):             false,
	} {
		h := newHarness(t, nil)
		h.options.Sources, h.options.firstRetry, h.options.PollInterval = []string{"org/m"}, time.Nanosecond, time.Hour
		h.hook(func(context.Context, runtimes.Spec) error { return cause })
		require.Error(t, h.started().StartupError())
		h.onLoad.Store(nil)
		h.pollOnce()
		h.pollOnce()
		assert.Equal(t, mayPass, h.ready(), cause.Error())
	}
}

func TestRetriesSlowDown(t *testing.T) {
	var last *failure
	var pauses []float64
	for range 10 {
		next := &failure{err: syscall.ENOSPC}
		next.scheduleRetry(last, firstRetry)
		last, pauses = next, append(pauses, next.pause.Seconds())
	}
	assert.Equal(t, []float64{2, 4, 8, 16, 32, 64, 128, 256, 300, 300}, pauses)
	assert.False(t, last.isDue())
}

package heavy

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/runtimes"
)

func TestCostlyWorkTakesTurnsAndCheapWorkPassesIt(t *testing.T) {
	t.Run("by key", func(t *testing.T) { checkTurns(t, runtimes.WithCaller) })
	t.Run("by address", func(t *testing.T) { checkTurns(t, runtimes.WithAddress) })
}

func checkTurns(t *testing.T, from func(context.Context, string) context.Context) {
	defer func(usual *lane) { heavyLane = usual }(heavyLane)
	heavyLane = newLane(1)
	synctest.Test(t, func(t *testing.T) {
		served := make(chan string)
		send := func(ctx context.Context, caller string) error {
			return Do(from(ctx, caller), func(ctx context.Context) error {
				if Declare(ctx) == nil {
					served <- caller
				}
				return nil // Even work that loses the error is run again.
			})
		}
		for _, caller := range []string{"bulk", "bulk", "bulk", "lone"} {
			go func() { assert.NoError(t, send(t.Context(), caller)) }()
			synctest.Wait()
		}

		runs := 0
		assert.NoError(t, Do(from(t.Context(), "bulk"), func(context.Context) error { runs++; return nil }))
		assert.Equal(t, 1, runs)

		ctx, leave := context.WithCancel(t.Context())
		go func() { assert.ErrorIs(t, send(ctx, "gone"), context.Canceled) }()
		synctest.Wait()
		leave()
		synctest.Wait()

		assert.Equal(t, []string{"bulk", "lone", "bulk", "bulk"}, []string{<-served, <-served, <-served, <-served})
		synctest.Wait()
		assert.Empty(t, heavyLane.callers)
	})
}

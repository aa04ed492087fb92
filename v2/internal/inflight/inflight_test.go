package inflight

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var errBusy, errNever = errors.New("busy"), errors.New("never")

const limit, largeShare = 64 * Step, 56 * Step

func newBudget() *Budget {
	return New(limit, func(_ int64, never bool) error {
		if never {
			return errNever
		}
		return errBusy
	})
}

func TestBudgetIsKeptAndGivenBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		budget := newBudget()
		// The small requests' share has room for two.
		holds := []*Hold{budget.Hold(), budget.Hold(), budget.Hold()}
		costs := make([]int64, len(holds))
		for range 50 {
			i := rapid.IntRange(0, len(holds)-1).Draw(t, "hold")
			cost := rapid.Int64Range(0, 70).Draw(t, "steps") * Step
			costs[i] = 0
			var others int64
			for _, held := range costs {
				others += held
			}
			switch err := holds[i].Set(cost); {
			case cost <= smallCost:
				require.NoError(t, err, "large requests leave room for the small")
				costs[i] = cost
			case cost > largeShare:
				require.Equal(t, errNever, err)
			case others+cost > largeShare:
				require.Equal(t, errBusy, err)
			default:
				require.NoError(t, err)
				costs[i] = cost
			}
			require.Equal(t, others+costs[i], budget.held)
			require.LessOrEqual(t, budget.held, int64(limit))
		}
	})
}

func TestSmallRequestsAreBoundedToo(t *testing.T) {
	budget := newBudget()
	for range limit / smallCost {
		require.NoError(t, budget.Hold().Set(smallCost))
	}
	require.Equal(t, errBusy, budget.Hold().Set(1))
	require.NoError(t, budget.Hold().Set(0), "a health check has no body")
	require.NoError(t, budget.Hold().Receiving(Step))
}

func TestAwaitEndsWithRoomOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := newBudget()
		require.Equal(t, errNever, budget.Await(t.Context(), limit))
		sent := budget.Reply(2 * limit)
		require.NoError(t, budget.Await(t.Context(), Step), "replies take nothing from the small")

		ctx, cancel := context.WithCancel(t.Context())
		results := make(chan error, 2)
		go func() { results <- budget.Await(ctx, 2*Step) }()
		go func() { results <- budget.Await(t.Context(), 2*Step) }()
		synctest.Wait()
		require.Empty(t, results)
		cancel()
		require.ErrorIs(t, <-results, context.Canceled)
		sent()
		sent()
		require.NoError(t, <-results)
		require.Zero(t, budget.unsent)
	})
}

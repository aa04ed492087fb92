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

// await starts a wait, and returns once it has blocked or ended.
func await(ctx context.Context, hold *Hold, cost int64) <-chan error {
	result := make(chan error, 1)
	go func() { result <- hold.Await(ctx, cost) }()
	synctest.Wait()
	return result
}

func TestAwaitEndsWithRoomOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := newBudget()
		require.Equal(t, errNever, budget.Hold().Await(t.Context(), limit))
		sent := budget.Reply(2 * limit)
		require.NoError(t, budget.Hold().Await(t.Context(), smallCost), "replies take nothing from the small")

		ctx, cancel := context.WithCancel(t.Context())
		leaves, stays := await(ctx, budget.Hold(), 8*Step), await(t.Context(), budget.Hold(), 8*Step)
		require.Empty(t, leaves)
		cancel()
		require.ErrorIs(t, <-leaves, context.Canceled)
		require.Empty(t, stays)
		sent()
		sent()
		require.NoError(t, <-stays)
		require.Equal(t, []int64{smallCost + 8*Step, 0, 0, 0}, []int64{budget.held, budget.unsent, budget.waiters, budget.stuck})
	})
}

func TestWhatWasGrantedIsKept(t *testing.T) {
	budget := newBudget()
	hold := budget.Hold()
	require.NoError(t, hold.Await(t.Context(), Cost(4*Step)))
	budget.Reply(limit)
	require.NoError(t, hold.Receiving(2*Step))
	require.Equal(t, Cost(4*Step), budget.held)
}

func TestWaitersDoNotWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := newBudget()
		first, second := budget.Hold(), budget.Hold()
		require.NoError(t, errors.Join(first.Set(largeShare/2), second.Set(largeShare/2)))
		granted := await(t.Context(), first, largeShare)
		require.Empty(t, granted)
		require.Equal(t, errBusy, second.Await(t.Context(), largeShare))
		require.NoError(t, <-granted)
	})
}

func TestWaitersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := newBudget()
		budget.Reply(limit)
		for range limit / bytesPerWaiter {
			require.Empty(t, await(t.Context(), budget.Hold(), largeShare))
		}
		require.Equal(t, errBusy, budget.Hold().Await(t.Context(), largeShare))
	})
}

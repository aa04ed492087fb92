package memory

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDeviceBudget(t *testing.T) {
	byDefault, err := NewOnDevice(0, 1000)
	require.NoError(t, err)
	assert.EqualValues(t, 850, byDefault.Free())

	chosen, err := NewOnDevice(990, 1000)
	require.NoError(t, err)
	require.NoError(t, chosen.Reserve(t.Context(), 990))
	require.ErrorContains(t, chosen.Reserve(t.Context(), 1), "--max-device-memory")

	_, err = NewOnDevice(1001, 1000)
	assert.ErrorContains(t, err, "only 1000 B free")
}

func TestReservingAsksBorrowersForTheirs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := New(1000)
		require.True(t, budget.Borrow(700))
		assert.False(t, budget.Borrow(301))
		require.ErrorContains(t, budget.Reserve(t.Context(), 400), "needs 400 B of memory, but only 300 B of 1000 B is free (--max-memory)")

		defer budget.OnShortage(func() { budget.Return(100) })()
		require.NoError(t, budget.Reserve(t.Context(), 500))
		assert.EqualValues(t, 0, budget.Free())
		assert.EqualValues(t, 500, budget.Ceiling())
	})
}

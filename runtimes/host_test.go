package runtimes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDeviceBudget(t *testing.T) {
	byDefault, err := Host{}.DeviceBudget(1000)
	require.NoError(t, err)
	assert.EqualValues(t, 850, byDefault.Free())

	chosen, err := Host{MaxDeviceMemory: 990}.DeviceBudget(1000)
	require.NoError(t, err)
	assert.NoError(t, chosen.Reserve(990))
	assert.ErrorContains(t, chosen.Reserve(1), "--max-device-memory")

	_, err = Host{MaxDeviceMemory: 1001}.DeviceBudget(1000)
	assert.ErrorContains(t, err, "only 1000 B free")
}

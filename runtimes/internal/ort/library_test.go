package ort

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

func TestStartLoadsTheLibrary(t *testing.T) {
	device, err := Start(t.Context(), orttest.Host(t), "cpu")
	require.NoError(t, err)
	require.Equal(t, Device{}, device)
}

package ort_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

// A copy between views passes through every handle that we take from inside the
// binding's structs, so it fails if a new release lays them out differently.
func TestBindingLayout(t *testing.T) {
	device, err := ort.Start(t.Context(), orttest.Host(t), "cpu")
	require.NoError(t, err)
	allocator, err := ort.NewAllocator(device)
	require.NoError(t, err)
	defer allocator.Close()
	buffer, err := allocator.Allocate(8)
	require.NoError(t, err)
	defer buffer.Free()

	copy(ort.Elements[byte](buffer), "abcdefgh")
	require.NoError(t, allocator.CopyByGraph(buffer, 5, buffer, 1, 2))
	require.NoError(t, allocator.Copy(buffer, 0, buffer, 7, 1))
	assert.Equal(t, "hbcdebch", string(ort.Elements[byte](buffer)))

	_, err = buffer.View(4, onnxpb.DataType_FLOAT, 2)
	assert.ErrorContains(t, err, "overruns")
}

func TestAnAllocationThatCannotBeHadIsAnError(t *testing.T) {
	device, err := ort.Start(t.Context(), orttest.Host(t), "cpu")
	require.NoError(t, err)
	allocator, err := ort.NewAllocator(device)
	require.NoError(t, err)
	defer allocator.Close()
	_, err = allocator.Allocate(1 << 60)
	assert.ErrorContains(t, err, "cannot allocate")
}

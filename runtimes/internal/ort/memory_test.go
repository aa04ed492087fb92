package ort_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

func cpuAllocator(t *testing.T) *ort.Allocator {
	device, err := ort.Start(t.Context(), orttest.Source(t), "cpu")
	require.NoError(t, err)
	allocator, err := ort.NewAllocator(device)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, allocator.Close()) })
	return allocator
}

// A copy between views passes through every handle that we take from inside the
// binding's structs, so it fails if a new release lays them out differently.
func TestBindingLayout(t *testing.T) {
	allocator := cpuAllocator(t)
	buffer, err := allocator.Allocate(8)
	require.NoError(t, err)
	defer buffer.Free()

	copy(ort.Elements[byte](buffer), "abcdefgh")
	require.NoError(t, ort.CopyByGraph(buffer, 5, 1, 2))
	assert.Equal(t, "abcdebch", string(ort.Elements[byte](buffer)))

	assert.ErrorContains(t, ort.CopyByGraph(buffer, 0, 4, 8), "overruns")
}

func TestBlocksMoveRowsAndStayInTheirBuffers(t *testing.T) {
	allocator := cpuAllocator(t)
	buffer, err := allocator.Allocate(12)
	require.NoError(t, err)
	defer buffer.Free()

	copy(ort.Elements[byte](buffer), "abcdef......")
	block := ort.Block{To: ort.Rows{Buffer: buffer, Offset: 6, Pitch: 4}, From: ort.Rows{Buffer: buffer, Pitch: 3}, Width: 2, Rows: 2}
	require.NoError(t, allocator.Write(block, ort.Zeros(buffer, 1, 2)))
	assert.Equal(t, "a\x00\x00defab..de", string(ort.Elements[byte](buffer)))
	block.To.Offset++
	assert.ErrorContains(t, allocator.Write(block), "overruns")
}

func TestAnAllocationThatCannotBeHadIsAnError(t *testing.T) {
	allocator := cpuAllocator(t)
	_, err := allocator.Allocate(1 << 60)
	assert.ErrorContains(t, err, "cannot allocate")
}

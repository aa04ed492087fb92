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

func TestCopiesGoInOrderAndStayInTheirBuffers(t *testing.T) {
	allocator := cpuAllocator(t)
	buffer, err := allocator.Allocate(12)
	require.NoError(t, err)
	defer buffer.Free()

	copy(ort.Elements[byte](buffer), "abcdef......")
	at := func(offset int) ort.Place { return ort.Place{Buffer: buffer, Offset: offset} }
	require.NoError(t, allocator.Copy(ort.Copy{To: at(6), From: at(1), Bytes: 2}, ort.Copy{To: at(9), From: at(5), Bytes: 3}))
	assert.Equal(t, "abcdefbc.fbc", string(ort.Elements[byte](buffer)))
	assert.ErrorContains(t, allocator.Copy(ort.Copy{To: at(10), From: at(0), Bytes: 3}), "overruns")
}

func TestResizingKeepsTheBytesThatRemain(t *testing.T) {
	buffer, err := cpuAllocator(t).Allocate(6)
	require.NoError(t, err)
	defer buffer.Free()

	copy(ort.Elements[byte](buffer), "abcdef")
	require.NoError(t, buffer.Resize(1<<20))
	ort.Elements[byte](buffer)[1<<20-1] = 1
	require.ErrorContains(t, buffer.Resize(1<<60), "cannot allocate")
	require.NoError(t, buffer.Resize(4))
	assert.Equal(t, "abcd", string(ort.Elements[byte](buffer)))
}

func TestAnAllocationThatCannotBeHadIsAnError(t *testing.T) {
	allocator := cpuAllocator(t)
	_, err := allocator.Allocate(1 << 60)
	assert.ErrorContains(t, err, "cannot allocate")
}

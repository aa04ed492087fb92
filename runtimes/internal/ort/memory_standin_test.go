//go:build integration && linux

package ort_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	"github.com/ortserve/ortserve/runtimes/internal/ort/standin"
)

func TestStandInMovesBytesThroughDeviceMemory(t *testing.T) {
	standin.Run(t, 90, func(gpu *standin.GPU) {
		device, err := ort.Start(t.Context(), orttest.Source(t), "cuda:1")
		require.NoError(t, err)
		allocate := func(allocator *ort.Allocator, err error) (*ort.Allocator, *ort.Buffer) {
			require.NoError(t, err)
			buffer, err := allocator.Allocate(12)
			require.NoError(t, err)
			t.Cleanup(func() { buffer.Free(); require.NoError(t, allocator.Close()) })
			return allocator, buffer
		}
		_, host := allocate(ort.NewHostAllocator(device))
		allocator, remote := allocate(ort.NewAllocator(device))
		_, err = allocator.Allocate(1 << 40)
		require.ErrorContains(t, err, "cannot allocate 1.0 TiB on cuda:1: out of memory")

		whole := func(to, from *ort.Buffer) ort.Copy {
			return ort.Copy{To: ort.Place{Buffer: to}, From: ort.Place{Buffer: from}, Bytes: 12}
		}
		inside := ort.Copy{To: ort.Place{Buffer: remote, Offset: 7}, From: ort.Place{Buffer: remote, Offset: 1}, Bytes: 2}
		copy(ort.Elements[byte](host), "abcdef......")
		events := gpu.Watch(func() { require.NoError(t, allocator.Copy(whole(remote, host), inside)) })
		assert.Len(t, events.Of("wait"), 1)
		require.NoError(t, remote.Resize(100))
		require.NoError(t, allocator.Copy(whole(host, remote)))
		assert.Equal(t, "abcdef.bc...", string(ort.Elements[byte](host)))
	})
}

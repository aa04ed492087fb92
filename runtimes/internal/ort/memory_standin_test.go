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

func TestStandInMovesBlocksThroughDeviceMemory(t *testing.T) {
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

		whole := func(to, from *ort.Buffer) ort.Block {
			return ort.Block{To: ort.Rows{Buffer: to, Pitch: 12}, From: ort.Rows{Buffer: from, Pitch: 12}, Width: 12, Rows: 1}
		}
		rows := ort.Block{To: ort.Rows{Buffer: remote, Offset: 6, Pitch: 4}, From: ort.Rows{Buffer: remote, Pitch: 3}, Width: 2, Rows: 2}
		copy(ort.Elements[byte](host), "abcdef......")
		events := gpu.Watch(func() {
			require.NoError(t, allocator.Write(whole(remote, host), rows, ort.Zeros(remote, 1, 2), whole(host, remote)))
		})
		assert.Equal(t, "a\x00\x00defab..de", string(ort.Elements[byte](host)))
		assert.Len(t, events.Of("wait"), 1)
	})
}

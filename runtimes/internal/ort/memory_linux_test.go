package ort_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// Linux shows a discarded page as zeros.
func TestDiscardTakesOnlyWholePagesInsideItsRange(t *testing.T) {
	allocator := cpuAllocator(t)
	page := os.Getpagesize()
	buffer, err := allocator.Allocate(8 * page)
	require.NoError(t, err)
	defer buffer.Free()
	content := ort.Elements[byte](buffer)
	copy(content, bytes.Repeat([]byte{1}, len(content)))

	start, end := page+1, 5*page+1
	buffer.Discard(start, end)
	assert.Equal(t, 3*page, bytes.Count(content[start:end], []byte{0}))
	assert.Equal(t, 3*page, bytes.Count(content, []byte{0}))
}

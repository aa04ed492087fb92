package ort_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

func TestDiscardDropsOnlyWholePagesOfItsRange(t *testing.T) {
	page := os.Getpagesize()
	buffer, err := cpuAllocator(t).Allocate(4 * page)
	require.NoError(t, err)
	defer buffer.Free()
	want := bytes.Repeat([]byte{1}, 4*page)
	copy(ort.Elements[byte](buffer), want)

	buffer.Discard(1, 3*page)
	buffer.Discard(3*page+1, 2)
	// Linux gives a dropped page back as zeros.
	clear(want[page : 3*page])
	require.Equal(t, want, ort.Elements[byte](buffer))
}

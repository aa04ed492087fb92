package ort_test

import (
	"bytes"
	"os"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

func TestResizingLeavesUntouchedPagesFree(t *testing.T) {
	const pages = 64
	page := os.Getpagesize()
	buffer, err := cpuAllocator(t).Allocate(pages / 2 * page)
	require.NoError(t, err)
	defer buffer.Free()
	ort.Elements[byte](buffer)[3*page] = 1
	require.NoError(t, buffer.Resize(pages*page))

	var resident [pages]byte
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&ort.Elements[byte](buffer)[0])), uintptr(buffer.Size()), uintptr(unsafe.Pointer(&resident)))
	require.Zero(t, errno)
	assert.Equal(t, 1, bytes.Count(resident[:], []byte{1}))
}

package ort

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func (pages) Remap(memory unsafe.Pointer, bytes, newBytes int) (unsafe.Pointer, error) {
	return unix.MremapPtr(memory, uintptr(bytes), nil, uintptr(newBytes), unix.MREMAP_MAYMOVE)
}

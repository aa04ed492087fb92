package ort

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// pages are host memory straight from the system. The C heap would keep what is freed.
type pages struct{}

func (pages) Reserve(bytes int) (unsafe.Pointer, error) {
	return unix.MmapPtr(-1, 0, nil, uintptr(bytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

func (pages) Free(memory unsafe.Pointer, bytes int) {
	_ = unix.MunmapPtr(memory, uintptr(bytes)) // It fails only for what was never mapped.
}

package ort

import (
	"os"

	"golang.org/x/sys/unix"
)

// Discard gives the system the whole pages among some bytes of a buffer, whose
// content is then undefined. A GPU's memory and pinned memory stay as they are.
func (b *Buffer) Discard(offset, bytes int) {
	if _, isPaged := b.allocator.source.(pages); !isPaged {
		return
	}
	page := os.Getpagesize()
	if start, end := (offset+page-1)/page*page, (offset+bytes)/page*page; start < end {
		_ = unix.Madvise(Elements[byte](b)[start:end], unix.MADV_DONTNEED) // The pages only stay, if it fails.
	}
}

package image

import (
	"bytes"
	"errors"
	"fmt"
)

// A count of pixels does not bound what a file costs. These do the rest.
const (
	// maxEdge is JPEG's own. A longer line has large buffers and filters, and a TIFF's tiles may be far wider than it.
	maxEdge = 1<<16 - 1
	// maxScans is ten times what encoders write. A scan takes a few bytes, and passes over every pixel.
	maxScans = 100
)

var (
	errScans   = fmt.Errorf("it has more than %d scans", maxScans)
	errOverlap = errors.New("its strips or tiles overlap")
)

func countMarkers(jpeg []byte, wanted byte) (count int) {
	for marker := range segments(jpeg) {
		if marker == wanted {
			count++
		}
	}
	return count
}

// meteredFile ends a TIFF whose strips all name the same long run of bytes.
type meteredFile struct {
	*bytes.Reader
	left int
}

func (f *meteredFile) ReadAt(into []byte, offset int64) (int, error) {
	if f.left < 0 {
		return 0, errOverlap
	}
	n, err := f.Reader.ReadAt(into, offset)
	f.left -= n
	return n, err
}

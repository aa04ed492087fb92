package memory

import (
	"runtime"
	"sync/atomic"
	"time"

	v2 "github.com/ortserve/ortserve/v2"
)

const (
	// smallBytes are not worth the accounting.
	smallBytes = 4 << 20
	// collectionPause keeps a long shortage from collecting all the time.
	collectionPause = 250 * time.Millisecond
)

// Make returns an empty slice with room for so many bytes, which stay borrowed
// until it is garbage. It fails if they are not free after a short wait.
func (b *Budget) Make(bytes int64) ([]byte, error) {
	if bytes < smallBytes {
		return make([]byte, 0, bytes), nil
	}
	if bytes > b.Ceiling() {
		return nil, v2.Errorf(v2.TooLarge, "needs %s of memory, but the models leave only %s (%s)", size(bytes), size(b.Ceiling()), b.flag)
	}
	if !b.await(func() bool { return b.Borrow(bytes) }) {
		return nil, b.shortage(bytes)
	}
	data, stopWatching := make([]byte, bytes), b.OnShortage(collectGarbage)
	runtime.AddCleanup(&data[0], func(bytes int64) {
		stopWatching()
		b.Return(bytes)
	}, bytes)
	return data[:0], nil
}

var collecting atomic.Bool

func collectGarbage() {
	if collecting.CompareAndSwap(false, true) {
		go func() {
			runtime.GC()
			time.AfterFunc(collectionPause, func() { collecting.Store(false) })
		}()
	}
}

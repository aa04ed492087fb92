package tokenizer

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// Tokenizing takes up to a hundred times a text's size for a moment, so the
// process works on only so many bytes at once. Long texts have a queue of their
// own, where they hold up no ordinary prompt.
const (
	longTextBytes = 64 << 10
	bytesAtOnce   = 2 << 20
)

var ordinaryTexts, longTexts = semaphore.NewWeighted(bytesAtOnce), semaphore.NewWeighted(bytesAtOnce)

// takeTurn waits until text may be tokenized.
func takeTurn(text string) (done func()) {
	queue, size := ordinaryTexts, int64(min(len(text), bytesAtOnce))
	if size > longTextBytes {
		queue = longTexts
	}
	// It fails only when its context ends.
	_ = queue.Acquire(context.Background(), size)
	return func() { queue.Release(size) }
}

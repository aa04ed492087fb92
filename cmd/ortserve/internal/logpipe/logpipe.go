// Package logpipe keeps a log that nobody reads from holding up the server.
package logpipe

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// patience is how long a line may take before the reader counts as behind.
	patience = 100 * time.Millisecond
	// maxQueued bounds the bytes that wait for a reader that is behind.
	maxQueued = 1 << 20
)

// Writer passes each line on at once, so that a crash loses none. While the
// reader is behind, lines are queued, and dropped when the queue is full.
type Writer struct {
	out     io.Writer
	dropped atomic.Int64

	mu     sync.Mutex
	queue  [][]byte
	queued int
	// drained is closed when the queue is empty again, and is nil while it is.
	drained chan struct{}
}

// New starts nothing, so a Writer needs no closing.
func New(out io.Writer) *Writer { return &Writer{out: out} }

// Dropped counts the lines that were lost to a full queue or a failed write.
func (w *Writer) Dropped() int64 { return w.dropped.Load() }

// Write takes one line, and never fails.
func (w *Writer) Write(line []byte) (int, error) {
	if drained := w.enqueue(line); drained != nil {
		await(drained, patience)
	}
	return len(line), nil
}

// Flush gives the reader so long to catch up.
func (w *Writer) Flush(limit time.Duration) {
	w.mu.Lock()
	drained := w.drained
	w.mu.Unlock()
	if drained != nil {
		await(drained, limit)
	}
}

func await(done <-chan struct{}, limit time.Duration) {
	select {
	case <-done:
	case <-time.After(limit):
	}
}

// enqueue returns a channel to wait on, unless the reader is behind.
func (w *Writer) enqueue(line []byte) <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.queued >= maxQueued {
		w.dropped.Add(1)
		return nil
	}
	w.queue, w.queued = append(w.queue, bytes.Clone(line)), w.queued+len(line)
	if w.drained != nil {
		return nil
	}
	w.drained = make(chan struct{})
	go w.drain()
	return w.drained
}

func (w *Writer) drain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queue) > 0 {
		line := w.queue[0]
		w.queue = w.queue[1:]
		w.mu.Unlock()
		if _, err := w.out.Write(line); err != nil {
			w.dropped.Add(1)
		}
		w.mu.Lock()
		w.queued -= len(line)
	}
	close(w.drained)
	w.queue, w.drained = nil, nil
}

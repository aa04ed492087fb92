package ort

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ortserve/ortserve/runtimes/internal/ort/cuda"
)

// Block is rows of bytes to copy, such as some tokens of each head of a cache.
type Block struct {
	To, From Rows
	// Width is in bytes.
	Width, Rows int
}

// Rows is where a block's first row starts, and how many bytes on the next does.
type Rows struct {
	Buffer        *Buffer
	Offset, Pitch int
}

// Zeros is a block that clears a range of a buffer.
func Zeros(buffer *Buffer, offset, bytes int) Block {
	return Block{To: Rows{buffer, offset, bytes}, Width: bytes, Rows: 1}
}

func (r Rows) address() unsafe.Pointer {
	if r.Buffer == nil {
		return nil
	}
	return unsafe.Add(r.Buffer.memory, r.Offset)
}

func (r Rows) hold(b Block) bool {
	return r.Offset >= 0 && b.Width > 0 && b.Rows > 0 && r.Pitch >= b.Width && r.Offset+(b.Rows-1)*r.Pitch+b.Width <= r.Buffer.Size()
}

// Write copies blocks in order, between buffers that are each the allocator's
// own or the host's. On CUDA a block is one transfer, and a call is one wait.
func (a *Allocator) Write(blocks ...Block) error {
	for _, b := range blocks {
		if !b.To.hold(b) || b.From.Buffer != nil && !b.From.hold(b) {
			return fmt.Errorf("a block of %d rows of %d bytes is empty or overruns its buffer", b.Rows, b.Width)
		}
	}
	if a.device.CUDA && len(blocks) > 0 {
		return a.device.gpu().Do(func() error { return writeOnDevice(blocks) })
	}
	for _, b := range blocks {
		for row := range b.Rows {
			to := Elements[byte](b.To.Buffer)[b.To.Offset+row*b.To.Pitch:][:b.Width]
			if b.From.Buffer == nil {
				clear(to)
			} else {
				copy(to, Elements[byte](b.From.Buffer)[b.From.Offset+row*b.From.Pitch:])
			}
		}
	}
	return nil
}

// writeOnDevice queues every block and waits once. The provider's streams do
// not wait for ours, nor ours for theirs, but a run returns only when it is done.
func writeOnDevice(blocks []Block) (err error) {
	for _, b := range blocks {
		if err = cuda.Copy(b.To.address(), b.To.Pitch, b.From.address(), b.From.Pitch, b.Width, b.Rows); err != nil {
			break
		}
	}
	return errors.Join(err, cuda.Wait())
}

package ort

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ortserve/ortserve/runtimes/internal/ort/cuda"
)

// Copy is bytes to move, between places that do not overlap.
type Copy struct {
	To, From Place
	Bytes    int
}

// Place is a byte of a buffer.
type Place struct {
	Buffer *Buffer
	Offset int
}

func (p Place) address() unsafe.Pointer { return unsafe.Add(p.Buffer.memory, p.Offset) }

func (p Place) holds(bytes int) bool {
	return p.Offset >= 0 && bytes > 0 && p.Offset+bytes <= p.Buffer.Size()
}

// Copy makes copies in order, between buffers that are each the allocator's
// own or the host's. On CUDA a call is one wait.
func (a *Allocator) Copy(copies ...Copy) error {
	for _, c := range copies {
		if !c.To.holds(c.Bytes) || !c.From.holds(c.Bytes) {
			return fmt.Errorf("a copy of %d bytes is empty or overruns its buffer", c.Bytes)
		}
	}
	if a.device.CUDA && len(copies) > 0 {
		return a.device.gpu().Do(func() error { return copyOnDevice(copies) })
	}
	for _, c := range copies {
		copy(Elements[byte](c.To.Buffer)[c.To.Offset:][:c.Bytes], Elements[byte](c.From.Buffer)[c.From.Offset:])
	}
	return nil
}

// copyOnDevice queues every copy and waits once. The provider's streams do
// not wait for ours, nor ours for theirs, but a run returns only when it is done.
func copyOnDevice(copies []Copy) (err error) {
	for _, c := range copies {
		if err = cuda.Copy(c.To.address(), c.From.address(), c.Bytes); err != nil {
			break
		}
	}
	return errors.Join(err, cuda.Wait())
}

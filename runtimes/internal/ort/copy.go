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
// own or the host's. On CUDA a call is one wait, and no run may be queued:
// other streams do not wait for this one, nor it for them.
func (a *Allocator) Copy(copies ...Copy) error {
	if err := checkCopies(copies); err != nil {
		return err
	}
	if !a.device.CUDA || len(copies) == 0 {
		copyOnHost(copies)
		return nil
	}
	var stream cuda.Stream
	return a.device.explain(a.device.gpu().Do(func() error { return errors.Join(queueCopies(stream, copies), stream.Wait()) }), toHold)
}

func checkCopies(copies []Copy) error {
	for _, c := range copies {
		if !c.To.holds(c.Bytes) || !c.From.holds(c.Bytes) {
			return fmt.Errorf("a copy of %d bytes is empty or overruns its buffer", c.Bytes)
		}
	}
	return nil
}

func copyOnHost(copies []Copy) {
	for _, c := range copies {
		copy(Elements[byte](c.To.Buffer)[c.To.Offset:][:c.Bytes], Elements[byte](c.From.Buffer)[c.From.Offset:])
	}
}

func queueCopies(stream cuda.Stream, copies []Copy) error {
	for _, c := range copies {
		if err := stream.Copy(c.To.address(), c.From.address(), c.Bytes); err != nil {
			return err
		}
	}
	return nil
}

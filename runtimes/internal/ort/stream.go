package ort

import "github.com/ortserve/ortserve/runtimes/internal/ort/cuda"

// Stream puts a session's runs and the copies around them in order, so that the
// host waits for a GPU once for them all. On the CPU each is done when it is queued.
type Stream struct {
	device Device
	native cuda.Stream
}

// NewStream makes one for [SessionOptions], to be closed after the session.
func NewStream(device Device) (*Stream, error) {
	s := &Stream{device: device}
	return s, s.onGPU(func() (err error) {
		s.native, err = cuda.NewStream()
		return err
	})
}

func (s *Stream) onGPU(work func() error) error {
	if !s.device.CUDA {
		return nil
	}
	return s.device.explain(s.device.gpu().Do(work), toRun)
}

// Copy queues copies. The host must leave their memory alone until it has waited.
func (s *Stream) Copy(copies ...Copy) error {
	if err := checkCopies(copies); err != nil {
		return err
	}
	if !s.device.CUDA {
		copyOnHost(copies)
		return nil
	}
	return s.onGPU(func() error { return queueCopies(s.native, copies) })
}

// Wait returns once all that is queued is done.
func (s *Stream) Wait() error { return s.onGPU(s.native.Wait) }

// Close frees the stream.
func (s *Stream) Close() error { return s.onGPU(s.native.Close) }

package ort

/*
// The binding's own call takes no options. This one goes by its place in OrtApi.
static void *run_with_binding(void **api, void *session, void *options, void *binding) {
	enum { api_run_with_binding = 133 };
	return ((void *(*)(void *, void *, void *))api[api_run_with_binding])(session, options, binding);
}
*/
import "C"

import (
	"errors"
	"time"
	"unsafe"

	binding "github.com/yalue/onnxruntime_go"

	"github.com/ortserve/ortserve/runtimes/internal/ort/cuda"
)

// ErrBusy says that a run cannot be captured now, as while another model loads.
var ErrBusy = cuda.ErrBusy

// Queue adds a run to the session's [Stream], which it must have.
func (b *Binding) Queue() error { return b.session.run(b.queue) }

func (b *Binding) queue() error {
	if b.queued == nil {
		options, err := binding.NewRunOptions()
		if err != nil {
			return err
		}
		// The provider is to neither wait nor capture.
		if err := errors.Join(options.AddRunConfigEntry("disable_synchronize_execution_providers", "1"),
			options.AddRunConfigEntry("gpu_graph_id", "-1")); err != nil {
			return errors.Join(err, options.Destroy())
		}
		b.queued = options
	}
	return statusError(C.run_with_binding(ortAPI, b.session.handle(), handleOf(unsafe.Pointer(b.queued)), handleOf(unsafe.Pointer(b.native))))
}

// Replay is a run that a GPU repeats in one launch. Its shapes, its addresses and the
// inputs that it reads on the host are those of its capture. On the CPU it is only a run.
type Replay struct {
	binding *Binding
	graph   cuda.Graph
}

// Capture records the bound run of a session that [SessionOptions.Captures], and does not
// run it. This OS thread must have just queued the same run, so that kernels are chosen and
// loaded. No other thread may use CUDA meanwhile, and patience is how long it waits for that.
func (b *Binding) Capture(patience time.Duration) (*Replay, error) {
	r, stream := &Replay{binding: b}, b.session.options.Stream
	if !stream.device.CUDA {
		return r, nil
	}
	return r, stream.device.gpu().DoAlone(patience, func() (err error) {
		r.graph, err = stream.native.Capture(b.queue)
		return err
	})
}

// Queue adds the run to the session's [Stream]. The binding must be as it was at the capture.
func (r *Replay) Queue() error {
	stream := r.binding.session.options.Stream
	if !stream.device.CUDA {
		return r.binding.Queue()
	}
	return stream.onGPU(func() error { return stream.native.Launch(r.graph) })
}

// Close frees the replay.
func (r *Replay) Close() error { return r.binding.session.options.Stream.onGPU(r.graph.Close) }

// Package ort is the only package that calls ONNX Runtime. Each handle has one
// owner, who closes it.
package ort

// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	binding "github.com/yalue/onnxruntime_go"

	"github.com/ortserve/ortserve/runtimes/internal/memory"
	"github.com/ortserve/ortserve/runtimes/internal/ort/cuda"
	"github.com/ortserve/ortserve/runtimes/internal/ort/kernels"
)

// SessionOptions say where and how a graph runs.
type SessionOptions struct {
	Device Device
	// ProviderOptions go to the CUDA execution provider.
	ProviderOptions map[string]string
	// Stream, unless nil, takes the session's runs. Captures then lets a [Binding] capture them.
	Stream   *Stream
	Captures bool
	// Threads counts the calling thread, so 1 starts no pool.
	Threads int
	// Budget, if set, is charged for the runs of a CPU session and for the outputs
	// of any. MaxBytes then caps the former together with the weights. Such CPU
	// sessions open one at a time.
	Budget   *memory.Budget
	MaxBytes int64
	// Kernels lets the graph use our own operators.
	Kernels bool
	// Observed is where a graph that measures its own activations adds them up.
	Observed []float32
	// RefuseFallback fails a CUDA session that would leave more than shapes to the CPU.
	RefuseFallback bool
	// Config holds session configuration entries.
	Config  map[string]string
	Profile Profile
}

// Session is a loaded graph. [Start] must have succeeded before one is opened.
type Session struct {
	native  *binding.DynamicAdvancedSession
	options SessionOptions
	heap    *heap
	pace    pace
	// kernels is nil unless the options ask for them.
	kernels *kernels.Operators
}

// Open loads the graph at path. Its external data stays mapped, so nothing may
// rewrite those files while the session lives.
func Open(path string, options SessionOptions) (*Session, error) {
	return open(options, func(o *binding.SessionOptions) (*binding.DynamicAdvancedSession, error) {
		return binding.NewDynamicAdvancedSession(path, nil, nil, o)
	})
}

// OpenBytes loads a serialized graph that has no external data.
func OpenBytes(model []byte, options SessionOptions) (*Session, error) {
	return open(options, func(o *binding.SessionOptions) (*binding.DynamicAdvancedSession, error) {
		return binding.NewDynamicAdvancedSessionWithONNXData(model, nil, nil, o)
	})
}

func open(options SessionOptions, create func(*binding.SessionOptions) (*binding.DynamicAdvancedSession, error)) (*Session, error) {
	native, err := binding.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	defer native.Destroy() //nolint:errcheck // It fails only when destroyed twice.
	if err := options.applyTo(native); err != nil {
		return nil, fmt.Errorf("session options: %w", err)
	}
	session := &Session{options: options}
	load := func() (err error) {
		if options.Kernels {
			if err := session.addKernels(native); err != nil {
				return err
			}
		}
		if options.Device.CUDA {
			if err := options.Device.gpu().Attach(native, options.provider()); err != nil {
				return err
			}
		}
		session.native, err = create(native)
		return err
	}
	switch {
	case options.Device.CUDA:
		err = cuda.KeepSignalHandlers(func() error { return options.Device.gpu().DoLoad(load) })
	case options.Budget != nil:
		err = session.openWithHeap(native, load)
	default:
		err = load()
	}
	if err == nil && options.Device.CUDA && options.RefuseFallback {
		err = session.refuseFallback()
	}
	if err != nil {
		return nil, errors.Join(options.Device.explain(err, toLoad), session.Close())
	}
	ReturnFreedMemory()
	return session, nil
}

func (o SessionOptions) applyTo(native *binding.SessionOptions) error {
	errs := []error{
		native.SetIntraOpNumThreads(max(o.Threads, 1)),
		native.SetInterOpNumThreads(1),
		o.Profile.applyTo(native),
		// A memory pattern is kept for every input shape ever seen.
		native.SetMemPattern(false),
		// Errors come back as values; the library need not print them too.
		native.SetLogSeverityLevel(binding.LoggingLevelFatal),
		// Pool threads spin just long enough to bridge a run's operators, and never after it. The
		// library's own spin outlasts a time slice, which keeps the awaited thread off a shared core.
		native.AddSessionConfigEntry("session.intra_op.spin_duration_us", "50"),
		native.AddSessionConfigEntry("session.force_spinning_stop", "1"),
	}
	if o.Device.CUDA {
		errs = append(errs,
			native.AddSessionConfigEntry("session.record_ep_graph_assignment_info", "1"),
			// The arena doubles as it grows, so weights in it would take more than the budget was told.
			native.AddSessionConfigEntry("session.use_device_allocator_for_initializers", "1"))
	}
	for key, value := range o.Config {
		errs = append(errs, native.AddSessionConfigEntry(key, value))
	}
	return errors.Join(errs...)
}

func (o SessionOptions) provider() cuda.ProviderOptions {
	provider := cuda.ProviderOptions{Settings: o.ProviderOptions, Captures: o.Captures}
	if o.Stream != nil {
		provider.Stream = o.Stream.native
	}
	return provider
}

func (s *Session) addKernels(options *binding.SessionOptions) error {
	var status unsafe.Pointer
	s.kernels, status = kernels.AddTo(ortAPI, handleOf(unsafe.Pointer(options)), max(s.options.Threads, 1))
	s.kernels.Observe(s.options.Observed)
	return statusError(status)
}

// Kernels is nil unless the options asked for them.
func (s *Session) Kernels() *kernels.Operators { return s.kernels }

// Close frees the session. No run may be in progress.
func (s *Session) Close() error {
	defer ReturnFreedMemory()
	defer s.closeHeap()
	if s.kernels != nil {
		defer s.kernels.Close()
		s.kernels = nil
	}
	if s.native == nil {
		return nil
	}
	return s.onDevice(s.native.Destroy)
}

func (s *Session) run(work func() error) error {
	return s.options.Device.explain(s.onDevice(work), toRun)
}

// onDevice is around every call that may reach the provider.
func (s *Session) onDevice(work func() error) error {
	if s.options.Device.CUDA {
		return s.options.Device.gpu().Do(work)
	}
	return work()
}

// Lost is [Device.Lost] for the session's.
func (s *Session) Lost() error { return s.options.Device.Lost() }

// handle is the OrtSession pointer.
func (s *Session) handle() unsafe.Pointer {
	return handleOf(handleOf(unsafe.Pointer(s.native)))
}

// ReturnFreedMemory hands back to the system what the C heap holds unused.
func ReturnFreedMemory() { C.shim_return_freed_memory() }

// wrapDivision keeps an integer division that overflows from ending the process.
func wrapDivision() { C.shim_wrap_division() }

// handleOf reads the pointer that each of the binding's structs starts with.
// TestBindingLayout guards the assumption.
func handleOf(wrapper unsafe.Pointer) unsafe.Pointer { return *(*unsafe.Pointer)(wrapper) }

// statusError consumes an OrtStatus.
func statusError(status unsafe.Pointer) error {
	if status == nil {
		return nil
	}
	defer C.ReleaseOrtStatus(status)
	return errors.New(strings.TrimSpace(C.GoString(C.GetErrorMessage(status))))
}

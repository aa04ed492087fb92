package ort

import (
	"errors"
	"fmt"

	binding "github.com/yalue/onnxruntime_go"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// Region is a tensor's place in a Buffer.
type Region struct {
	Buffer  *Buffer
	Offset  int
	Element onnxpb.DataType
	Shape   []int64
}

// Binding is a set of inputs and outputs that stay attached to a session from
// run to run, in memory that the caller owns. One goroutine uses it at a time.
type Binding struct {
	session      *Session
	native       *binding.IoBinding
	deviceInputs map[string]bool
	// views hold what each name was last bound to.
	views map[string]*view
	// queued are the options of a run on the session's stream.
	queued *binding.RunOptions
}

// NewBinding makes an empty binding, to be closed before the session.
func (s *Session) NewBinding() (*Binding, error) {
	deviceInputs, err := s.deviceInputs()
	if err != nil {
		return nil, err
	}
	native, err := s.native.CreateIoBinding()
	if err != nil {
		return nil, err
	}
	return &Binding{session: s, native: native, deviceInputs: deviceInputs, views: map[string]*view{}}, nil
}

// HasInput reports whether the graph has an input of that name.
func (b *Binding) HasInput(name string) bool {
	_, has := b.deviceInputs[name]
	return has
}

// ReadsOnDevice reports whether the named input belongs in a GPU's memory. Even
// CUDA reads some lengths on the host.
func (b *Binding) ReadsOnDevice(name string) bool { return b.deviceInputs[name] }

// Input feeds the named input from a region. It must be where the graph reads
// it, since a run may not wait for the copy that ONNX Runtime would make.
func (b *Binding) Input(name string, region Region) error {
	if place := region.Buffer.allocator.device; place.CUDA != b.ReadsOnDevice(name) {
		return fmt.Errorf("bind %s: it is on %s, where the graph does not read it", name, place)
	}
	return b.bind(b.native.BindInput, name, region)
}

// Output has the named output written to a region.
func (b *Binding) Output(name string, region Region) error {
	return b.bind(b.native.BindOutput, name, region)
}

// Run runs the graph once, and waits for it.
func (b *Binding) Run() error {
	if stream := b.session.options.Stream; stream != nil {
		return errors.Join(b.Queue(), stream.Wait())
	}
	defer b.session.takeTurn(nil)()
	return b.session.run(func() error { return b.session.native.RunWithBinding(b.native) })
}

// Close frees the binding, after its replays.
func (b *Binding) Close() error {
	if b.queued == nil {
		return b.native.Destroy()
	}
	return errors.Join(b.queued.Destroy(), b.native.Destroy())
}

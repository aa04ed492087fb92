package ort

import (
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

// Run runs the graph once.
func (b *Binding) Run() error {
	defer b.session.takeTurn(nil)()
	return b.session.options.Device.explain(b.session.native.RunWithBinding(b.native), toRun)
}

// Close frees the binding.
func (b *Binding) Close() error { return b.native.Destroy() }

package ort

import (
	"fmt"

	binding "github.com/yalue/onnxruntime_go"

	"github.com/ortserve/ortserve/runtimes/internal/onnxpb"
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
	session *Session
	native  *binding.IoBinding
}

// NewBinding makes an empty binding, to be closed before the session.
func (s *Session) NewBinding() (*Binding, error) {
	native, err := s.native.CreateIoBinding()
	if err != nil {
		return nil, err
	}
	return &Binding{session: s, native: native}, nil
}

// Input feeds the named input from a region. Host memory bound to a CUDA
// session is copied at once, so bind it after filling it.
func (b *Binding) Input(name string, region Region) error {
	return onDevice(b.session.options.Device, func() error { return bind(b.native.BindInput, name, region) })
}

// Output has the named output written to a region.
func (b *Binding) Output(name string, region Region) error {
	return bind(b.native.BindOutput, name, region)
}

func bind(attach func(string, binding.Value) error, name string, region Region) error {
	view, err := region.Buffer.View(region.Offset, region.Element, region.Shape...)
	if err != nil {
		return fmt.Errorf("bind %s: %w", name, err)
	}
	defer view.Close()
	if err := attach(name, view); err != nil {
		return fmt.Errorf("bind %s: %w", name, err)
	}
	return nil
}

// Run runs the graph once.
func (b *Binding) Run() error {
	defer b.session.takeTurn(nil)()
	return b.session.native.RunWithBinding(b.native)
}

// Close frees the binding.
func (b *Binding) Close() error { return b.native.Destroy() }

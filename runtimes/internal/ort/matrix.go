package ort

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// RunMatrix runs a graph from one float32 matrix to another with as many rows. Both lie in fresh
// memory of the device's, where the provider's arena would hold the data of earlier runs.
func (s *Session) RunMatrix(input, output string, values []float32, rows, width int) (_ []float32, err error) {
	host, err := NewHostAllocator(s.options.Device)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, host.Close()) }()
	device, err := NewAllocator(s.options.Device)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	inBytes, outBytes := 4*len(values), 4*rows*width
	staged, stagedErr := host.Allocate(max(inBytes, outBytes))
	defer staged.Free()
	in, inErr := device.Allocate(inBytes)
	defer in.Free()
	out, outErr := device.Allocate(outBytes)
	defer out.Free()
	if err := cmp.Or(stagedErr, inErr, outErr); err != nil {
		return nil, err
	}
	binding, err := s.NewBinding()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, binding.Close()) }()

	copy(Elements[float32](staged), values)
	if err := cmp.Or(
		device.Copy(Copy{To: Place{Buffer: in}, From: Place{Buffer: staged}, Bytes: inBytes}),
		binding.Input(input, Region{Buffer: in, Element: onnxpb.DataType_FLOAT, Shape: []int64{int64(rows), int64(len(values) / rows)}}),
		binding.Output(output, Region{Buffer: out, Element: onnxpb.DataType_FLOAT, Shape: []int64{int64(rows), int64(width)}}),
	); err != nil {
		return nil, err
	}
	if err := binding.Run(); err != nil {
		return nil, err
	}
	err = device.Copy(Copy{To: Place{Buffer: staged}, From: Place{Buffer: out}, Bytes: outBytes})
	return slices.Clone(Elements[float32](staged)[:rows*width]), err
}

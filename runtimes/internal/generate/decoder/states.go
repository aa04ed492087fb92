package decoder

import (
	"errors"
	"fmt"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// StateBytes is what one row's recurrent state costs. It is 0 for most models.
func StateBytes(shape graph.DecoderShape, target graph.Target) (bytes int64) {
	for _, tensor := range shape.State.Tensors(target) {
		bytes += int64(slotBytes(tensor))
	}
	return bytes
}

func slotBytes(shape []int) int {
	bytes := onnxpb.DataType_FLOAT.Size()
	for _, size := range shape {
		bytes *= size
	}
	return bytes
}

// States implements [engine.Recurrent]. For a model with no such layer, it does nothing.
func (d *Decoder) States() engine.Store { return &d.states }

// states keeps the recurrent layers' tensors on the device, slot after slot.
type states struct {
	// shapes are those of one slot in each tensor.
	shapes       [][]int
	host, device *ort.Allocator

	tensors []*ort.Buffer
	// zeros fill a slot of any tensor.
	zeros *ort.Buffer
	slots int
	// version changes whenever the tensors may have moved.
	version int
	copies  []ort.Copy
}

var _ engine.Discarder = (*states)(nil)

// Resize implements [engine.Store].
func (s *states) Resize(slots int) (err error) {
	if slots == s.slots {
		return nil
	}
	s.slots = slots
	s.version++
	for i := 0; slots > 0 && err == nil && i < len(s.shapes); i++ {
		if i == len(s.tensors) {
			s.tensors = append(s.tensors, nil)
			s.tensors[i], err = s.device.Allocate(slots * slotBytes(s.shapes[i]))
		} else {
			err = s.tensors[i].Resize(slots * slotBytes(s.shapes[i]))
		}
	}
	if slots == 0 || err != nil {
		s.free()
	}
	return err
}

func (s *states) free() {
	for _, tensor := range append(s.tensors, s.zeros) {
		tensor.Free()
	}
	s.tensors, s.zeros, s.slots = nil, nil, 0
}

func (s *states) place(tensor int, slot int32) ort.Place {
	return ort.Place{Buffer: s.tensors[tensor], Offset: int(slot) * slotBytes(s.shapes[tensor])}
}

// Copy implements [engine.Store].
func (s *states) Copy(copies []kv.Copy) error {
	s.copies = s.copies[:0]
	for i := range s.tensors {
		for _, slots := range copies {
			s.copies = append(s.copies, ort.Copy{To: s.place(i, slots.To), From: s.place(i, slots.From), Bytes: slotBytes(s.shapes[i])})
		}
	}
	return s.device.Copy(s.copies...)
}

// Discard implements [engine.Discarder].
func (s *states) Discard(slots []int32) {
	for i, tensor := range s.tensors {
		for _, slot := range slots {
			tensor.Discard(s.place(i, slot).Offset, slotBytes(s.shapes[i]))
		}
	}
}

// prepare checks the rows' slots, since CUDA's kernels trust them, and empties those of new sequences.
func (s *states) prepare(rows []engine.Row) error {
	s.copies = s.copies[:0]
	for i := 0; len(s.shapes) > 0 && i < len(rows); i++ {
		slot := rows[i].StateSlot
		if slot < 0 || int(slot) >= s.slots {
			return fmt.Errorf("slot %d is outside a state of %d", slot, s.slots)
		}
		if rows[i].Past > 0 {
			continue
		}
		if err := s.makeZeros(); err != nil {
			return err
		}
		for tensor, shape := range s.shapes {
			s.copies = append(s.copies, ort.Copy{To: s.place(tensor, slot), From: ort.Place{Buffer: s.zeros}, Bytes: slotBytes(shape)})
		}
	}
	return s.device.Copy(s.copies...)
}

func (s *states) makeZeros() error {
	if s.zeros != nil {
		return nil
	}
	bytes := 0
	for _, shape := range s.shapes {
		bytes = max(bytes, slotBytes(shape))
	}
	onHost, hostErr := s.host.Allocate(bytes)
	defer onHost.Free()
	zeros, err := s.device.Allocate(bytes)
	if err = errors.Join(hostErr, err); err == nil {
		clear(ort.Elements[byte](onHost))
		err = s.device.Copy(ort.Copy{To: ort.Place{Buffer: zeros}, From: ort.Place{Buffer: onHost}, Bytes: bytes})
	}
	if err != nil {
		zeros.Free()
		return err
	}
	s.zeros = zeros
	return nil
}

// bind shows a session each tensor as both input and output.
func (s *states) bind(binding *ort.Binding) error {
	for i, tensor := range s.tensors {
		region := ort.Region{Buffer: tensor, Element: onnxpb.DataType_FLOAT, Shape: []int64{int64(s.slots)}}
		for _, size := range s.shapes[i] {
			region.Shape = append(region.Shape, int64(size))
		}
		input, output := graph.StateNames(i)
		if err := errors.Join(binding.Input(input, region), binding.Output(output, region)); err != nil {
			return err
		}
	}
	return nil
}

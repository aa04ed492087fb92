package decoder

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// sources is what an encoder-decoder adds: the encoder's graph, and for each
// slot the keys and values that it made of the source.
type sources struct {
	cache
	encoder *ort.Binding
	// staging is kept, since freeing device memory waits for every model on the device.
	staging *ort.Buffer
	// lengths and serials are indexed by slot. Copies of one source share a serial.
	lengths, serials []int
	encoded          int
	namesTwins       bool
	last, twins      []int32
}

func sourceNames(tensor int) (input, output string) {
	return graph.SourceName(tensor), graph.SourceName(tensor) + graph.UnchangedSuffix
}

// Encode implements [engine.Model].
func (d *Decoder) Encode(slot int, source []int32) error {
	s := d.sources
	if slot >= s.slots || len(source) > s.capacity {
		return fmt.Errorf("a source of %d tokens in slot %d overruns the cache", len(source), slot)
	}
	// The graph's outputs are as long as the source, not as the slot.
	if err := grow(s.allocator, &s.staging, s.bytes(len(s.tensors), len(source))); err != nil {
		return err
	}
	for i := range s.tensors {
		if err := s.encoder.Output(graph.SourceName(i), s.region(place{s.staging, len(source), i}, 1)); err != nil {
			return err
		}
	}
	d.positions = appendPositions(d.positions[:0], 0, len(source))
	if err := d.bindIndices(s.encoder, []indexInput{{graph.InputTokens, source, nil}, {graph.InputPositions, d.positions, nil}}); err != nil {
		return err
	}
	if err := s.encoder.Run(); err != nil {
		return fmt.Errorf("run the encoder: %w", err)
	}
	var blocks []ort.Block
	for i, tensor := range s.tensors {
		blocks = s.appendTokens(blocks, place{tensor, s.capacity, slot}, place{s.staging, len(source), i}, 1, 0, len(source))
	}
	s.encoded++
	s.lengths[slot], s.serials[slot] = len(source), s.encoded
	return errors.Join(s.allocator.Write(blocks...), d.cache.clearSlot(slot))
}

func (s *sources) resize(slots, capacity, liveSlots int) error {
	lengths := make([]int, slots)
	for slot := range liveSlots {
		// A slot that is yet to be encoded has its last tenant's length.
		lengths[slot] = min(s.lengths[slot], capacity)
	}
	s.lengths, s.serials = lengths, append(s.serials[:liveSlots], make([]int, slots-liveSlots)...)
	return s.cache.resize(slots, capacity, lengths[:liveSlots])
}

func (s *sources) free() {
	s.cache.free()
	s.staging.Free()
}

func (s *sources) copySlot(to, from int) error {
	s.lengths[to], s.serials[to] = s.lengths[from], s.serials[from]
	return s.cache.copySlot(to, from, 0, s.lengths[from])
}

// inputs tell the decoder how long the slots' sources are, and which are the same.
func (s *sources) inputs(slots slotRange) []indexInput {
	s.last = s.last[:0]
	for _, length := range s.lengths[slots.first:][:slots.count] {
		s.last = append(s.last, int32(length-1))
	}
	inputs := []indexInput{{graph.InputLastSourcePositions, s.last, nil}, {graph.InputLongestSource, []int32{slices.Max(s.last) + 1}, nil}}
	if !s.namesTwins {
		return inputs
	}
	serials := s.serials[slots.first:][:slots.count]
	s.twins = s.twins[:0]
	for _, serial := range serials {
		s.twins = append(s.twins, int32(slices.Index(serials, serial)))
	}
	return append(inputs, indexInput{graph.InputSourceTwins, s.twins, nil})
}

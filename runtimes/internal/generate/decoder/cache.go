package decoder

import (
	"errors"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// TokenBytes is what one token costs in the cache.
func TokenBytes(shape graph.DecoderShape, float onnxpb.DataType) int64 {
	return 2 * int64(shape.Layers) * int64(shape.KVHeads) * int64(shape.HeadSize) * int64(float.Size())
}

// cache keeps each layer's keys and values on the device, as [slots, heads,
// capacity, head size]. Each has a buffer of its own, so that resizing needs
// only one spare buffer at a time.
type cache struct {
	shape     graph.DecoderShape
	float     onnxpb.DataType
	allocator *ort.Allocator
	// dense is how a GPU wants it: few large copies, and zeros past each
	// sequence, since attention with a bias multiplies what lies there by zero.
	// The CPU touches only live tokens, so that the other pages cost no memory.
	dense bool
	// names gives a tensor's names as the graph's input and output.
	names func(tensor int) (input, output string)

	tensors         []*ort.Buffer
	slots, capacity int
	// bound is the range of slots that the session sees.
	bound slotRange
}

type slotRange struct{ first, count int }

// place is one slot of one tensor.
type place struct {
	tensor         *ort.Buffer
	capacity, slot int
}

func (c *cache) offset(at place, head, token int) int {
	return ((at.slot*c.shape.KVHeads+head)*at.capacity + token) * c.shape.HeadSize * c.float.Size()
}

func (c *cache) bytes(slots, capacity int) int {
	return c.offset(place{capacity: capacity, slot: slots}, 0, 0)
}

func (c *cache) region(at place, slots int) ort.Region {
	return ort.Region{
		Buffer: at.tensor, Offset: c.offset(at, 0, 0), Element: c.float,
		Shape: []int64{int64(slots), int64(c.shape.KVHeads), int64(at.capacity), int64(c.shape.HeadSize)},
	}
}

// appendTokens adds a copy of some tokens of each head, in slots that follow
// each other.
func (c *cache) appendTokens(blocks []ort.Block, to, from place, slots, start, end int) []ort.Block {
	if start >= end {
		return blocks
	}
	rows := func(at place) ort.Rows {
		return ort.Rows{Buffer: at.tensor, Offset: c.offset(at, 0, start), Pitch: c.offset(place{capacity: at.capacity}, 1, 0)}
	}
	return append(blocks, ort.Block{To: rows(to), From: rows(from), Width: c.offset(place{}, 0, end-start), Rows: slots * c.shape.KVHeads})
}

func (c *cache) copySlot(to, from, start, end int) error {
	var blocks []ort.Block
	for _, tensor := range c.tensors {
		blocks = c.appendTokens(blocks, place{tensor, c.capacity, to}, place{tensor, c.capacity, from}, 1, start, end)
	}
	return c.allocator.Write(blocks...)
}

// clearSlot keeps a NaN that the last tenant left from reaching the next.
func (c *cache) clearSlot(slot int) error {
	if !c.dense {
		return nil
	}
	var blocks []ort.Block
	for _, tensor := range c.tensors {
		blocks = append(blocks, ort.Zeros(tensor, c.bytes(slot, c.capacity), c.bytes(1, c.capacity)))
	}
	return c.allocator.Write(blocks...)
}

// trimSlot gives back the pages that a longer tenant touched past these tokens.
// Otherwise every slot would come to cost as much as the longest sequence.
func (c *cache) trimSlot(slot, tokens int) {
	if c.dense || slot >= c.slots {
		return
	}
	for _, tensor := range c.tensors {
		at := place{tensor, c.capacity, slot}
		for head := range c.shape.KVHeads {
			tensor.Discard(c.offset(at, head, tokens), c.offset(at, head, c.capacity))
		}
	}
}

// fill gives a new tensor the first live[slot] tokens of each slot of an old one.
func (c *cache) fill(tensor, old *ort.Buffer, capacity int, live []int) error {
	var blocks []ort.Block
	if c.dense {
		blocks = append(blocks, ort.Zeros(tensor, 0, tensor.Size()))
		if len(live) > 0 {
			blocks = c.appendTokens(blocks, place{tensor, capacity, 0}, place{old, c.capacity, 0}, len(live), 0, min(slices.Max(live), c.capacity))
		}
	} else {
		for slot, tokens := range live {
			blocks = c.appendTokens(blocks, place{tensor, capacity, slot}, place{old, c.capacity, slot}, 1, 0, tokens)
		}
	}
	return c.allocator.Write(blocks...)
}

// resize keeps the first live[slot] tokens of each slot. After an error the
// cache is fit only to be freed.
func (c *cache) resize(slots, capacity int, live []int) error {
	if slots == c.slots && capacity == c.capacity {
		return nil
	}
	if c.bound = (slotRange{}); c.tensors == nil {
		c.tensors = make([]*ort.Buffer, 2*c.shape.Layers)
	}
	for i, old := range c.tensors {
		tensor, err := c.allocator.Allocate(c.bytes(slots, capacity))
		if err == nil {
			err = c.fill(tensor, old, capacity, live)
		}
		old.Free()
		if c.tensors[i] = tensor; err != nil {
			return err
		}
	}
	c.slots, c.capacity = slots, capacity
	return nil
}

func (c *cache) free() {
	for _, tensor := range c.tensors {
		tensor.Free()
	}
	c.tensors, c.slots, c.capacity = nil, 0, 0
}

// bind shows the session a range of slots as both input and output.
func (c *cache) bind(binding *ort.Binding, slots slotRange) error {
	if c.bound == slots {
		return nil
	}
	c.bound = slotRange{}
	for i, tensor := range c.tensors {
		region := c.region(place{tensor, c.capacity, slots.first}, slots.count)
		input, output := c.names(i)
		if err := errors.Join(binding.Input(input, region), binding.Output(output, region)); err != nil {
			return err
		}
	}
	c.bound = slots
	return nil
}

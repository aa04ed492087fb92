package decoder

import (
	"errors"

	"github.com/ortserve/ortserve/runtimes/internal/graph"
	"github.com/ortserve/ortserve/runtimes/internal/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// TokenBytes is what one token costs in the cache.
func TokenBytes(shape graph.DecoderShape, float onnxpb.DataType) int64 {
	return 2 * int64(shape.Layers) * int64(shape.KVHeads) * int64(shape.HeadSize) * int64(ort.ElementSize(float))
}

// cache keeps each layer's keys and values on the device, as [slots, heads,
// capacity, head size]. Each has a buffer of its own, so that resizing needs
// only one spare buffer at a time.
type cache struct {
	shape     graph.DecoderShape
	float     onnxpb.DataType
	allocator *ort.Allocator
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
	return ((at.slot*c.shape.KVHeads+head)*at.capacity + token) * c.shape.HeadSize * ort.ElementSize(c.float)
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

// copyTokens copies only tokens that are in use: on the CPU, pages that were
// never touched cost no memory.
func (c *cache) copyTokens(to, from place, start, end int) error {
	for head := 0; head < c.shape.KVHeads && start < end; head++ {
		bytes := c.offset(from, head, end) - c.offset(from, head, start)
		if err := c.allocator.Copy(to.tensor, c.offset(to, head, start), from.tensor, c.offset(from, head, start), bytes); err != nil {
			return err
		}
	}
	return nil
}

func (c *cache) copySlot(to, from, start, end int) error {
	for _, tensor := range c.tensors {
		if err := c.copyTokens(place{tensor, c.capacity, to}, place{tensor, c.capacity, from}, start, end); err != nil {
			return err
		}
	}
	return nil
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
		for slot := 0; slot < len(live) && err == nil; slot++ {
			err = c.copyTokens(place{tensor, capacity, slot}, place{old, c.capacity, slot}, 0, live[slot])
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

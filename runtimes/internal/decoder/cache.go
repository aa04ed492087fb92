package decoder

import (
	"errors"

	"github.com/ortserve/ortserve/runtimes/internal/engine"
	"github.com/ortserve/ortserve/runtimes/internal/graph"
	"github.com/ortserve/ortserve/runtimes/internal/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// TokenBytes is what one token costs in the cache.
func TokenBytes(shape graph.DecoderShape, float onnxpb.DataType) int64 {
	return 2 * int64(shape.Layers) * int64(shape.KVHeads) * int64(shape.HeadSize) * int64(ort.ElementSize(float))
}

// kvCache keeps each layer's keys and values on the device, as [slots, heads,
// tokens, head size]. Each has a buffer of its own, so that resizing needs
// only one spare buffer at a time.
type kvCache struct {
	shape     graph.DecoderShape
	float     onnxpb.DataType
	allocator *ort.Allocator
	tensors   []*ort.Buffer
	size      engine.CacheSize
	// bound is the range of slots that the session sees.
	bound slotRange
}

type slotRange struct{ first, count int }

func newKVCache(shape graph.DecoderShape, float onnxpb.DataType) kvCache {
	return kvCache{shape: shape, float: float, tensors: make([]*ort.Buffer, 2*shape.Layers)}
}

// place is one slot of one tensor.
type place struct {
	tensor   *ort.Buffer
	capacity int
	slot     int
}

func (c *kvCache) vectorBytes() int { return c.shape.HeadSize * ort.ElementSize(c.float) }

func (c *kvCache) offset(capacity, slot, head int) int {
	return (slot*c.shape.KVHeads + head) * capacity * c.vectorBytes()
}

// copyLive copies only tokens that are in use: on the CPU, pages that were
// never touched cost no memory.
func (c *kvCache) copyLive(to, from place, tokens int) error {
	for head := 0; head < c.shape.KVHeads && tokens > 0; head++ {
		err := c.allocator.Copy(to.tensor, c.offset(to.capacity, to.slot, head),
			from.tensor, c.offset(from.capacity, from.slot, head), tokens*c.vectorBytes())
		if err != nil {
			return err
		}
	}
	return nil
}

// Copy implements [engine.Model].
func (c *kvCache) Copy(to, from, tokens int) error {
	for _, tensor := range c.tensors {
		if err := c.copyLive(place{tensor, c.size.Tokens, to}, place{tensor, c.size.Tokens, from}, tokens); err != nil {
			return err
		}
	}
	return nil
}

// Resize implements [engine.Model].
func (c *kvCache) Resize(size engine.CacheSize, live []int) error {
	defer ort.ReturnFreedMemory()
	c.bound = slotRange{}
	if size.Slots == 0 {
		c.free()
		return nil
	}
	for i, old := range c.tensors {
		tensor, err := c.allocator.Allocate(c.offset(size.Tokens, size.Slots, 0))
		for slot := 0; slot < len(live) && err == nil; slot++ {
			err = c.copyLive(place{tensor, size.Tokens, slot}, place{old, c.size.Tokens, slot}, live[slot])
		}
		old.Free()
		if c.tensors[i] = tensor; err != nil {
			c.free()
			return err
		}
	}
	c.size = size
	return nil
}

func (c *kvCache) free() {
	for _, tensor := range c.tensors {
		tensor.Free()
	}
	c.size = engine.CacheSize{}
}

// bindSlots shows the session a range of slots as both past and present.
func (c *kvCache) bindSlots(binding *ort.Binding, first, count int) error {
	if c.bound == (slotRange{first, count}) {
		return nil
	}
	c.bound = slotRange{}
	shape := []int64{int64(count), int64(c.shape.KVHeads), int64(c.size.Tokens), int64(c.shape.HeadSize)}
	for i, tensor := range c.tensors {
		region := ort.Region{Buffer: tensor, Offset: c.offset(c.size.Tokens, first, 0), Element: c.float, Shape: shape}
		past, present := graph.CacheNames(i)
		if err := errors.Join(binding.Input(past, region), binding.Output(present, region)); err != nil {
			return err
		}
	}
	c.bound = slotRange{first, count}
	return nil
}

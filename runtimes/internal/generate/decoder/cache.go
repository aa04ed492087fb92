package decoder

import (
	"errors"
	"fmt"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// TokenBytes is what one token costs in the cache.
func TokenBytes(shape graph.DecoderShape, target graph.Target) (bytes int64) {
	for layer := range shape.Layers {
		heads, elements := shape.CachedToken(layer, target)
		bytes += 2 * int64(heads) * int64(elements) * int64(target.Float.Size())
	}
	return bytes
}

// BlockSize is how many tokens a block of the cache holds. CUDA's flash kernel
// needs a whole tile of keys in one, and its tiles are longer for smaller heads.
func BlockSize(shape graph.DecoderShape, target graph.Target) int {
	switch smallest, _ := shape.HeadSizes(); {
	case !target.CUDA || shape.Gathers(target):
		return 32
	case smallest <= 64:
		return 256
	case smallest <= 128:
		return 128
	default:
		return 64
	}
}

// cache keeps each layer's keys and values on the device, block after block. Each
// has a buffer of its own, so that a GPU needs only one spare at a time to resize.
type cache struct {
	shape     graph.DecoderShape
	target    graph.Target
	blockSize int
	allocator *ort.Allocator

	tensors []*ort.Buffer
	blocks  int
	// version changes whenever the tensors may have moved.
	version int
	copies  []ort.Copy
}

// bytes is the size of so many blocks of one tensor.
func (c *cache) bytes(tensor, blocks int) int {
	heads, elements := c.shape.CachedToken(tensor/2, c.target)
	return blocks * c.blockSize * heads * elements * c.target.Float.Size()
}

// resize leaves a cache that is fit only to be freed, if it fails.
func (c *cache) resize(blocks int) error {
	if blocks == c.blocks {
		return nil
	}
	c.blocks = blocks
	c.version++
	for i, tensor := range c.tensors {
		if err := tensor.Resize(c.bytes(i, blocks)); err != nil {
			return err
		}
	}
	for len(c.tensors) < 2*c.shape.Layers {
		tensor, err := c.allocator.Allocate(c.bytes(len(c.tensors), blocks))
		if err != nil {
			return err
		}
		c.tensors = append(c.tensors, tensor)
	}
	return nil
}

func (c *cache) free() {
	for _, tensor := range c.tensors {
		tensor.Free()
	}
	c.tensors, c.blocks = nil, 0
}

func (c *cache) copy(copies []kv.Copy) error {
	c.copies = c.copies[:0]
	for i, tensor := range c.tensors {
		place := func(block int32) ort.Place { return ort.Place{Buffer: tensor, Offset: c.bytes(i, int(block))} }
		for _, blocks := range copies {
			c.copies = append(c.copies, ort.Copy{To: place(blocks.To), From: place(blocks.From), Bytes: c.bytes(i, 1)})
		}
	}
	return c.allocator.Copy(c.copies...)
}

// check makes sure that a table leads to so many tokens, since CUDA's kernels trust it.
func (c *cache) check(table []int32, tokens int) error {
	if tokens < 1 || tokens > len(table)*c.blockSize {
		return fmt.Errorf("a table of %d blocks of %d cannot hold %d tokens", len(table), c.blockSize, tokens)
	}
	for _, block := range table {
		if block < 0 || int(block) >= c.blocks {
			return fmt.Errorf("block %d is outside a cache of %d", block, c.blocks)
		}
	}
	return nil
}

// bind shows a session each tensor as both input and output.
func (c *cache) bind(binding *ort.Binding) error {
	for i, tensor := range c.tensors {
		heads, elements := c.shape.CachedToken(i/2, c.target)
		shape := []int64{int64(c.blocks), int64(c.blockSize), int64(heads), int64(elements)}
		if c.shape.Gathers(c.target) {
			shape = append([]int64{shape[0] * shape[1]}, shape[2:]...)
		}
		region := ort.Region{Buffer: tensor, Element: c.target.Float, Shape: shape}
		input, output := graph.CacheNames(i)
		if err := errors.Join(binding.Input(input, region), binding.Output(output, region)); err != nil {
			return err
		}
	}
	return nil
}

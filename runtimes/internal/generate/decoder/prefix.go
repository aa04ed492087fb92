package decoder

import (
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// prefix is the start of a slot, kept in one buffer in which each of the cache's
// tensors takes the place of a slot.
type prefix struct {
	cache  *cache
	buffer *ort.Buffer
	tokens int
}

// SavePrefix implements [engine.PrefixSaver].
func (d *Decoder) SavePrefix(slot, tokens int) (engine.Prefix, error) {
	c := &d.cache
	buffer, err := c.allocator.Allocate(c.bytes(len(c.tensors), tokens))
	if err != nil {
		return nil, err
	}
	var blocks []ort.Block
	for i, tensor := range c.tensors {
		blocks = c.appendTokens(blocks, place{buffer, tokens, i}, place{tensor, c.capacity, slot}, 1, 0, tokens)
	}
	if err := c.allocator.Write(blocks...); err != nil {
		buffer.Free()
		return nil, err
	}
	return &prefix{c, buffer, tokens}, nil
}

func (p *prefix) Restore(slot, tokens int) error {
	c := p.cache
	if err := c.clearSlot(slot); err != nil {
		return err
	}
	var blocks []ort.Block
	for i, tensor := range c.tensors {
		blocks = c.appendTokens(blocks, place{tensor, c.capacity, slot}, place{p.buffer, p.tokens, i}, 1, 0, tokens)
	}
	return c.allocator.Write(blocks...)
}

func (p *prefix) Free() {
	if !p.cache.dense { // The C heap would keep the pages, in pieces that no other prompt fits.
		p.buffer.Discard(0, p.buffer.Size())
	}
	p.buffer.Free()
}

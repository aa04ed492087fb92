package decoder

import "github.com/ortserve/ortserve/runtimes/internal/generate/engine"

var _ engine.Discarder = (*Decoder)(nil)

// Discard implements [engine.Discarder]. Neighbours go together, since a page may span two blocks.
func (d *Decoder) Discard(blocks []int32) {
	for len(blocks) > 0 {
		first, count := int(blocks[0]), 1
		for count < len(blocks) && int(blocks[count]) == first+count {
			count++
		}
		for i, tensor := range d.cache.tensors {
			tensor.Discard(d.cache.bytes(i, first), d.cache.bytes(i, count))
		}
		blocks = blocks[count:]
	}
}

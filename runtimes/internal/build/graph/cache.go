package graph

import (
	"cmp"
	"strconv"
)

// CacheNames names one of the cache's tensors as an input and as an output, which
// must be bound to the same memory. Layer n has tensors 2n (keys) and 2n+1 (values).
// Each is [blocks, block size] and then [DecoderShape.CachedToken], with the first two
// axes as one in a graph that [DecoderShape.Gathers]. A source's tokens lie in the same tensors.
func CacheNames(tensor int) (past, present string) {
	suffix := strconv.Itoa(tensor/2) + [...]string{".key", ".value"}[tensor%2]
	return "past." + suffix, "present." + suffix
}

// HeadShape is one layer's heads of keys, or of values.
type HeadShape struct{ Count, Size int }

func (h HeadShape) width() int { return h.Count * h.Size }

func (s DecoderShape) headsOf(layer int) HeadShape {
	return cmp.Or(s.Unlike[layer], HeadShape{s.KVHeads, s.HeadSize})
}

// HeadSizes are the extremes over all layers.
func (s DecoderShape) HeadSizes() (smallest, largest int) {
	smallest, largest = s.HeadSize, s.HeadSize
	for _, heads := range s.Unlike {
		smallest, largest = min(smallest, heads.Size), max(largest, heads.Size)
	}
	return smallest, largest
}

// largestCUDAHead is the most that CUDA's fused attention takes.
const largestCUDAHead = 1024

// Gathers reports whether the target has no operator that reads this model's cache
// where it lies. CUDA's has no bias, no attention to a source, and a largest head.
func (s DecoderShape) Gathers(target Target) bool {
	_, largest := s.HeadSizes()
	return !target.Kernels && (!target.CUDA || target.PlainAttention || s.SourceContext > 0 || largest > largestCUDAHead)
}

// cacheBits is 16 where the cache holds integers, and otherwise 0. Those round, but
// less than the 8-bit activations of a model whose weights are quantized.
func (s DecoderShape) cacheBits(target Target) int {
	if target.Kernels && target.Bits > 0 {
		return 16
	}
	return 0
}

// CachedToken is a token's shape in each of a layer's two tensors, in elements of the
// target's float type. Integers lie two to an element, and one more holds their scale.
func (s DecoderShape) CachedToken(layer int, target Target) (heads, elements int) {
	h := s.headsOf(layer)
	if s.cacheBits(target) > 0 {
		return h.Count, h.Size/2 + 1
	}
	return h.Count, h.Size
}

// layerCache is one layer's tensors.
type layerCache struct{ keys, values Value }

// declareCache leaves it to the caller to add a node that gives present.
func (b *Builder) declareCache(shape DecoderShape, layer int) (past, present layerCache) {
	heads, elements := shape.CachedToken(layer, b.Target)
	dims := []Dim{"blocks", "block_size", heads, elements}
	if shape.Gathers(b.Target) {
		dims = []Dim{"slots", heads, elements}
	}
	declare := func(tensor int) (past, present Value) {
		input, output := CacheNames(tensor)
		b.graph.Output = append(b.graph.Output, valueInfo(output, b.Float, dims))
		return b.Input(input, b.Float, dims...), Value{output}
	}
	past.keys, present.keys = declare(2 * layer)
	past.values, present.values = declare(2*layer + 1)
	return past, present
}

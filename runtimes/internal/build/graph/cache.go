package graph

import "strconv"

// CacheNames names one of the cache's tensors as an input and as an output, which
// must be bound to the same memory. Layer n has tensors 2n (keys) and 2n+1 (values).
// Each is [blocks, block size, heads, [DecoderShape.CachedHead]], with the first two
// axes as one in a graph that [DecoderShape.Gathers]. A source's tokens lie in the same tensors.
func CacheNames(tensor int) (past, present string) {
	suffix := strconv.Itoa(tensor/2) + [...]string{".key", ".value"}[tensor%2]
	return "past." + suffix, "present." + suffix
}

// largestCUDAHead is the most that CUDA's fused attention takes.
const largestCUDAHead = 1024

// Gathers reports whether the target has no operator that reads this model's cache
// where it lies. CUDA's has no bias, no attention to a source, and a largest head.
func (s DecoderShape) Gathers(target Target) bool {
	return !target.Kernels && (!target.CUDA || target.PlainAttention || s.SourceContext > 0 || s.HeadSize > largestCUDAHead)
}

// cacheBits is 16 where the cache holds integers, and otherwise 0. Those round, but
// less than the 8-bit activations of a model whose weights are quantized.
func (s DecoderShape) cacheBits(target Target) int {
	if target.Kernels && target.Bits > 0 {
		return 16
	}
	return 0
}

// CachedHead is how many elements of the target's float type one head of a token takes
// in the cache. Integers lie two to an element, and one more holds their scale.
func (s DecoderShape) CachedHead(target Target) int {
	if s.cacheBits(target) > 0 {
		return s.HeadSize/2 + 1
	}
	return s.HeadSize
}

// layerCache is one layer's tensors.
type layerCache struct{ keys, values Value }

// declareCache leaves it to the caller to add a node that gives present.
func (b *Builder) declareCache(shape DecoderShape, layer int) (past, present layerCache) {
	dims := []Dim{"blocks", "block_size", shape.KVHeads, shape.CachedHead(b.Target)}
	if shape.Gathers(b.Target) {
		dims = []Dim{"slots", shape.KVHeads, shape.CachedHead(b.Target)}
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

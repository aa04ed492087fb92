package vorbis

import (
	"math"
	"slices"
)

// codebook maps Huffman codes to entries, each of which may have a vector.
type codebook struct {
	// tree has at each node the index of its two children, the complement of an entry, or 0 for no code.
	tree    []int32
	width   int
	vectors []float32
}

// entry is 0 once the reader is spent.
func (b *codebook) entry(r *bitReader) int {
	node := b.tree[0]
	for node > 0 {
		node = b.tree[int(node)+r.bit()]
	}
	if r.spent = r.spent || node == 0; r.spent {
		return 0
	}
	return int(^node)
}

func (b *codebook) vector(r *bitReader) []float32 {
	if entry := b.entry(r); !r.spent {
		return b.vectors[entry*b.width:][:b.width]
	}
	return nil
}

func (s *setup) codebook() *codebook {
	const sync, wordsPerEntry = 0x564342, 4
	s.require(s.read(24) == sync, "codebook")
	b := &codebook{width: s.read(16)}
	entries := s.read(24)
	if !s.take(wordsPerEntry * entries) {
		return b
	}
	b.tree = s.tree(s.codeLengths(entries))
	if lookup := s.read(4); lookup != 0 && s.require(lookup <= 2 && b.width > 0 && entries > 0, "codebook") && s.take(2*entries*b.width) {
		b.vectors = s.vectors(entries, b.width, lookup == 1)
	}
	return b
}

func (s *setup) take(words int) bool {
	if s.room -= words; s.room < 0 {
		s.unsupported("such large codebooks")
	}
	return s.err == nil
}

// codeLengths has 0 for an entry with no code.
func (s *setup) codeLengths(entries int) []uint8 {
	lengths := make([]uint8, 0, entries)
	if isOrdered := s.flag(); isOrdered {
		for length := s.read(5) + 1; len(lengths) < entries; length++ {
			count := s.upTo(entries - len(lengths))
			if !s.require(length <= 32 && len(lengths)+count <= entries, "codebook") {
				return nil
			}
			lengths = append(lengths, slices.Repeat([]uint8{uint8(length)}, count)...)
		}
		return lengths
	}
	isSparse := s.flag()
	lengths = lengths[:entries]
	for i := range lengths {
		if !isSparse || s.flag() {
			lengths[i] = uint8(s.read(5) + 1)
		}
	}
	return lengths
}

// tree gives each entry in turn the lowest code of its length. That leaves at most one free node at each depth.
func (s *setup) tree(lengths []uint8) []int32 {
	tree, free := []int32{0}, slices.Repeat([]int{-1}, 33)
	free[0] = 0
	for entry, length := range lengths {
		if length == 0 {
			continue
		}
		depth := int(length)
		for depth >= 0 && free[depth] < 0 {
			depth--
		}
		if !s.require(depth >= 0, "Huffman tree") {
			return nil
		}
		node := free[depth]
		for free[depth] = -1; depth < int(length); depth++ {
			tree[node], node, free[depth+1] = int32(len(tree)), len(tree), len(tree)+1
			tree = append(tree, 0, 0)
		}
		tree[node] = ^int32(entry)
	}
	if len(tree) == 3 && tree[2] == 0 { // Either bit stands for a lone entry.
		tree[2] = tree[1]
	}
	return tree
}

// vectors are listed one by one, or else are all the points of a lattice.
func (s *setup) vectors(entries, width int, isLattice bool) []float32 {
	least, step, levelBits, accumulates := s.float(), s.float(), s.read(4)+1, s.flag()
	count := entries * width
	if isLattice {
		for count = 1; math.Pow(float64(count+1), float64(width)) <= float64(entries); {
			count++
		}
	}
	levels := make([]float32, count)
	for i := range levels {
		levels[i] = least + step*float32(s.read(levelBits))
	}
	vectors := make([]float32, entries*width)
	for entry := range entries {
		for i, digits := 0, entry; i < width; i, digits = i+1, digits/count {
			at := entry*width + i
			if vectors[at] = levels[at%count]; isLattice {
				vectors[at] = levels[digits%count]
			}
			if accumulates && i > 0 {
				vectors[at] += vectors[at-1]
			}
		}
	}
	return vectors
}

func (s *setup) float() float32 {
	mantissa, exponent, sign := s.read(21), s.read(10), 1-2*s.bit()
	return float32(math.Ldexp(float64(sign*mantissa), exponent-788))
}

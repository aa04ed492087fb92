package quant

import (
	"math"
	"slices"
)

// longestLevels bounds the length of a block's levels that meet in one of our kernels'
// sums, as kernels/quantized.h explains. Any 16 levels from -45 to 45 keep it.
const longestLevels = 180

// Bytes rounds to 8 bits for our kernels.
func Bytes(factors []float32) Rounding {
	return func(row, scales []float32, codes []byte) error {
		mix(row, factors)
		return roundToBytes(row, scales, codes)
	}
}

// roundToBytes gives each block of a row the finest levels that 8 bits and
// [longestLevels] allow. Its scales are whole fractions of the largest.
func roundToBytes(row, scales []float32, codes []byte) error {
	finest := make([]float64, len(scales))
	for block := range finest {
		finest[block] = finestStep(row[block*Block:][:Block])
	}
	coarsest := slices.Max(finest)
	if coarsest-coarsest != 0 {
		return notFinite(8)
	}
	if coarsest == 0 {
		clear(scales)
		return nil
	}
	// Rounding may lengthen the levels, and then a slightly coarser step is tried.
	for block, unit := 0, coarsest/WholeFraction; block < len(scales); block++ {
		fraction := max(1, math.Ceil(finest[block]/coarsest*WholeFraction-1e-9))
		for fraction <= WholeFraction && !roundBlock(row[block*Block:][:Block], fraction*unit, codes[block*Block:]) {
			fraction++
		}
		if scales[block] = float32(fraction * unit); fraction > WholeFraction {
			block, unit = -1, unit*1.005
		}
	}
	return nil
}

func finestStep(block []float32) float64 {
	var peak float64
	var squares [2]float64
	for i, v := range block {
		square := float64(v) * float64(v)
		if squares[i/2%2] += square; square > peak {
			peak = square
		}
	}
	return max(math.Sqrt(peak)/math.MaxInt8, math.Sqrt(max(squares[0], squares[1]))/longestLevels)
}

// roundBlock reports whether its levels keep [longestLevels].
func roundBlock(block []float32, step float64, codes []byte) bool {
	var squares [2]int
	inverse := 1 / step
	for i, v := range block {
		level := int(math.RoundToEven(float64(v) * inverse))
		codes[i] = byte(level + LevelOffset)
		squares[i/2%2] += level * level
	}
	return max(squares[0], squares[1]) <= longestLevels*longestLevels
}

// PlainBlock is how many weights share a scale in [PlainBytes].
const PlainBlock = 64

// PlainBytes rounds to 8 bits for ONNX Runtime's product, whose inputs are not mixed.
// A block's weight of largest magnitude gets the lowest level, which has no positive twin.
func PlainBytes(row, scales []float32, codes []byte) error {
	for block := range scales {
		values := row[block*PlainBlock:][:PlainBlock]
		extreme, finite := extremeOf(values)
		if !finite {
			return notFinite(8)
		}
		scales[block] = extreme / math.MinInt8
		for i, v := range values {
			var level float64
			if scales[block] != 0 {
				level = min(math.RoundToEven(float64(v/scales[block])), math.MaxInt8)
			}
			codes[block*PlainBlock+i] = byte(int(level) + LevelOffset)
		}
	}
	return nil
}

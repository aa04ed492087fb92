package graph

import (
	"errors"
	"math"
	"slices"
)

// roundToBytes gives each block of a row the finest levels that 8 bits and
// [longestLevels] allow. Its scales are whole fractions of the largest.
func roundToBytes(row, scales []float32, codes []byte) error {
	finest := make([]float64, len(scales))
	for block := range finest {
		finest[block] = finestStep(row[block*kernelBlock:][:kernelBlock])
	}
	coarsest := slices.Max(finest)
	if coarsest-coarsest != 0 {
		return errors.New("a weight is not finite, so it cannot be stored in int8")
	}
	if coarsest == 0 {
		clear(scales)
		return nil
	}
	// Rounding may lengthen the levels, and then a slightly coarser step is tried.
	for block, unit := 0, coarsest/wholeFraction; block < len(scales); block++ {
		fraction := max(1, math.Ceil(finest[block]/coarsest*wholeFraction-1e-9))
		for fraction <= wholeFraction && !roundBlock(row[block*kernelBlock:][:kernelBlock], fraction*unit, codes[block*kernelBlock:]) {
			fraction++
		}
		if scales[block] = float32(fraction * unit); fraction > wholeFraction {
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
		codes[i] = byte(level + levelOffset)
		squares[i/2%2] += level * level
	}
	return max(squares[0], squares[1]) <= longestLevels*longestLevels
}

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

// stepsTried is for each block. The best of so many leaves about a seventh less squared error than the finest.
const stepsTried = 5

// roundToBytes gives each block of a row about the finest levels that 8 bits and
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
	// The coarsest block sets the unit, and the others choose among its multiples.
	widest, unit := slices.Index(finest, coarsest), coarsest/WholeFraction
	unit = bestStep(row[widest*Block:][:Block], unit, WholeFraction, WholeFraction+stepsTried) / WholeFraction
	for block := 0; block < len(scales); block++ {
		values, first := row[block*Block:][:Block], min(WholeFraction, max(1, math.Ceil(finest[block]/unit)))
		if block == widest {
			first = WholeFraction
		}
		step := bestStep(values, unit, first, min(first+stepsTried-1, WholeFraction))
		if step == 0 { // Rounding lengthened the levels of a block that is nearly the coarsest.
			block, unit = -1, unit*1.005
			continue
		}
		scales[block] = float32(step)
		for i, v := range values {
			codes[block*Block+i] = byte(int(nearestWhole(float64(v)*(1/step))) + LevelOffset)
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

// bestStep is the multiple of unit, from first to last, that errs least and keeps
// [longestLevels]. It is 0 if none does.
func bestStep(block []float32, unit, first, last float64) (best float64) {
	least := math.Inf(1)
	for fraction := first; fraction <= last; fraction++ {
		step := fraction * unit
		var low, high, missed float64
		for i, inverse := 0, 1/step; i+3 < len(block); i += 4 {
			a, b, c, d := float64(block[i])*inverse, float64(block[i+1])*inverse, float64(block[i+2])*inverse, float64(block[i+3])*inverse
			p, q, r, s := nearestWhole(a), nearestWhole(b), nearestWhole(c), nearestWhole(d)
			low, high = low+(p*p+q*q), high+(r*r+s*s)
			missed += (a-p)*(a-p) + (b-q)*(b-q) + ((c-r)*(c-r) + (d-s)*(d-s))
		}
		if missed *= step * step; missed < least && max(low, high) <= longestLevels*longestLevels {
			best, least = step, missed
		}
	}
	return best
}

// nearestWhole is [math.RoundToEven] for small numbers, and faster. The conversion keeps a product from being fused in.
func nearestWhole(x float64) float64 { return float64(x) + 0x1.8p52 - 0x1.8p52 }

// PlainBytes rounds to 8 bits for ONNX Runtime's product, whose inputs are not mixed.
// A block's weight of largest magnitude gets the lowest level, which has no positive twin.
func PlainBytes(row, scales []float32, codes []byte) error {
	for block := range scales {
		values := row[block*Block:][:Block]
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
			codes[block*Block+i] = byte(int(level) + LevelOffset)
		}
	}
	return nil
}

// Package quant rounds a dense layer's weights to integers, so that its outputs
// change as little as they can on inputs like a sample's.
//
// The layer takes its inputs mixed: each block of them is multiplied by a factor
// for each input, and then by Sylvester's Hadamard matrix. The weights are mixed
// inversely, which leaves the product as it was and spreads a block's outliers
// over all of it.
package quant

import (
	"fmt"
	"math"
	"math/bits"
)

const (
	// Block is how many inputs are mixed together and share a scale.
	Block = 32
	// WholeFraction is the largest of an output's scales, in units of which the others are whole numbers.
	WholeFraction = 127
	// LevelOffset is what a code of 8 bits is above its level.
	LevelOffset = 128
)

// Rounding takes one output's weights, with zeros to the end of the last block, and may
// overwrite them. It gives a scale for each block and a code for each weight. Any
// number of goroutines may call it.
type Rounding func(row, scales []float32, codes []byte) error

func notFinite(bits int) error {
	return fmt.Errorf("a weight is not finite, so it cannot be stored in int%d", bits)
}

// extremeOf returns the value of largest magnitude.
func extremeOf(values []float32) (extreme float32, finite bool) {
	for _, v := range values {
		// Magnitudes order as their bits do, and this way a NaN wins.
		if math.Float32bits(v)<<1 > math.Float32bits(extreme)<<1 {
			extreme = v
		}
	}
	return extreme, extreme-extreme == 0
}

// mix turns weights into those for inputs that are mixed with these factors.
func mix(row, factors []float32) {
	for first := 0; first < len(factors); first += Block {
		block := (*[Block]float32)(row[first:])
		for i, factor := range factors[first:][:Block] {
			block[i] /= Block * factor
		}
		hadamard(block)
	}
}

// Sign is the Rudin-Shapiro sequence, for an input's factor. Mixing would gather what
// a block's inputs have in common into one loud level, and these signs spread it.
func Sign(input int) float32 { return Hadamard(input%Block, input%Block>>1) }

// Hadamard is an element of the matrix that mixes a block.
func Hadamard(row, column int) float32 { return float32(1 - bits.OnesCount(uint(row&column))%2*2) }

// hadamard multiplies by that matrix.
func hadamard[F float32 | float64](v *[Block]F) {
	for stride := 1; stride < Block; stride *= 2 {
		for start := 0; start < Block; start += 2 * stride {
			for i := start; i < start+stride; i++ {
				a, b := &v[i%Block], &v[(i+stride)%Block]
				*a, *b = *a+*b, *a-*b
			}
		}
	}
}

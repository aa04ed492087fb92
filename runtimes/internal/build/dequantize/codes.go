package dequantize

import (
	"math"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// packedBits are the widths whose codes never straddle two words.
var packedBits = []int{2, 4, 8}

func levelsOf(level func(code byte) float32) *[256]float32 {
	var levels [256]float32
	for code := range levels {
		levels[code] = level(byte(code))
	}
	return &levels
}

func levelsFrom(lowest int) *[256]float32 {
	return levelsOf(func(code byte) float32 { return float32(int(code) + lowest) })
}

// byteLevels are what a byte means in each type.
var byteLevels = map[string]*[256]float32{
	"I8":      levelsOf(func(code byte) float32 { return float32(int8(code)) }),
	"F8_E4M3": levelsOf(e4m3),
	// These two hold scales that are powers of two.
	"F8_E8M0": levelsOf(e8m0),
	"U8":      levelsOf(e8m0),
}

func e4m3(code byte) float32 {
	sign, exponent, fraction := float64(1-2*int(code>>7)), int(code>>3&15), float64(code&7)
	switch {
	case code&0x7f == 0x7f:
		return float32(math.NaN())
	case exponent == 0:
		return float32(math.Ldexp(sign*fraction, -9))
	default:
		return float32(math.Ldexp(sign*(8+fraction), exponent-10))
	}
}

func e8m0(code byte) float32 { return float32(math.Ldexp(1, int(code)-127)) }

func decoded(codes []byte, levels *[256]float32) []float32 {
	values := make([]float32, len(codes))
	for i, code := range codes {
		values[i] = levels[code]
	}
	return values
}

// readFloats reads a tensor of floats or of bytes. It is nil for nil.
func readFloats(tensor weights.Tensor) ([]float32, error) {
	if tensor == nil {
		return nil, nil
	}
	if slices.Contains(floatTypes, weights.TypeOf(tensor)) {
		return weights.ReadAll(tensor)
	}
	codes, err := weights.ReadStored[byte](tensor)
	return decoded(codes, byteLevels[weights.TypeOf(tensor)]), err
}

// readPacked gives the codes of a matrix of rows by columns, once raise is added to every
// word. place says which word holds each code, and as which field.
func readPacked(tensor weights.Tensor, raise uint32, bits, rows, columns int, place func(row, column int) (word, field int)) ([]byte, error) {
	words, err := weights.ReadStored[uint32](tensor)
	if err != nil {
		return nil, err
	}
	codes := make([]byte, rows*columns)
	// Tiles keep a transposing walk in the processor's cache.
	const tile = 64
	for first := 0; first < columns; first += tile {
		for row := range rows {
			for column := first; column < min(first+tile, columns); column++ {
				word, field := place(row, column)
				codes[row*columns+column] = byte((words[word] + raise) >> (field * bits) & (1<<bits - 1))
			}
		}
	}
	return codes, nil
}

// readGroups is nil for nil.
func readGroups(tensor weights.Tensor) ([]int32, error) {
	if tensor == nil {
		return nil, nil
	}
	return weights.ReadStored[int32](tensor)
}

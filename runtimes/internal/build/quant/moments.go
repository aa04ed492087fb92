package quant

import (
	"math"
	"slices"
)

// Moments describe a layer's inputs on a sample of text. For each block of
// inputs they hold the sum of the products of every pair, as a matrix of
// [Block] by [Block]. Their scale does not matter, and all zeros means unknown.
type Moments []float32

// MomentsLen is the length of the [Moments] of so many inputs.
func MomentsLen(inputs int) int { return (inputs + Block - 1) / Block * Block * Block }

// OfExperts splits the moments of so many experts' layers. The sample gives an expert few rows, or
// none, so each input gets half the energy of an average one, and an expert that saw little takes all to be alike.
func (m Moments) OfExperts(count int) []Moments {
	const share = 0.5
	// diagonal is where an input meets itself.
	diagonal := func(input int) int { return input*Block + input%Block }
	var mean float64
	for input := range len(m) / Block {
		mean += float64(m[diagonal(input)]) / float64(len(m)/Block)
	}
	hedged := slices.Clone(m)
	for input := range len(m) / Block {
		hedged[diagonal(input)] += float32(share * mean)
	}
	return slices.Collect(slices.Chunk(hedged, len(m)/count))
}

type matrix [Block][Block]float64

// matrices hedges the moments against other text than the sample: every input
// gets a little energy that is its own, even one that the sample never stirred.
func (m Moments) matrices() []matrix {
	const shareOfItsOwn, shareOfTheMedian = 0.1, 0.02
	all := make([]matrix, len(m)/(Block*Block))
	// A model that overflowed on the sample has told nothing.
	known := !slices.ContainsFunc(m, func(v float32) bool { return v-v != 0 })
	var energies []float64
	for i := 0; known && i < len(m); i++ {
		row, column := i/Block%Block, i%Block
		all[i/(Block*Block)][row][column] = float64(m[i])
		if row == column && m[i] > 0 {
			energies = append(energies, float64(m[i]))
		}
	}
	floor := 1.0
	if slices.Sort(energies); len(energies) > 0 {
		floor = shareOfTheMedian * energies[len(energies)/2]
	}
	for block := range all {
		for i := range Block {
			all[block][i][i] += shareOfItsOwn*all[block][i][i] + floor
		}
	}
	return all
}

// Factors returns one for each input, to the end of the last block. They lower
// the loud inputs, whose weights grow to match and so are rounded more finely.
func (m Moments) Factors() []float32 {
	// A stronger power errs more, since passing errors on does the rest for less.
	return m.factors(-1.0 / 8)
}

// UnmixedFactors are stronger, since no error can be passed on to an unrelated input.
func (m Moments) UnmixedFactors() []float32 { return m.factors(-1.0 / 4) }

func (m Moments) factors(power float64) (factors []float32) {
	for _, block := range m.matrices() {
		var meanLog float64
		for i := range Block {
			meanLog += math.Log(block[i][i]) / Block
		}
		for i := range Block {
			factors = append(factors, float32(math.Exp(power*(math.Log(block[i][i])-meanLog))))
		}
	}
	return factors
}

// scale turns the moments of a block into those of the block times its factors.
func (m *matrix) scale(factors []float32) {
	for i := range Block {
		for j := range Block {
			m[i][j] *= float64(factors[i]) * float64(factors[j])
		}
	}
}

// mix turns those into the moments of the block once it is mixed.
func (m *matrix) mix() {
	for i := range Block {
		hadamard(&m[i])
	}
	for i := range Block {
		for j := range i {
			m[i][j], m[j][i] = m[j][i], m[i][j]
		}
	}
	for i := range Block {
		hadamard(&m[i])
	}
}

// decompose finds U and D such that m is U·D·Uᵀ, where U is upper triangular with
// ones on its diagonal. Errors e in a block's weights then cost the sum over j of
// D[j]·(e[j] + Σ U[i][j]·e[i])², with i before j. U is returned transposed, and D sums to 1.
func (m *matrix) decompose() (u [Block][Block]float32, d [Block]float32) {
	var total float64
	for j := Block - 1; j >= 0; j-- {
		total += m[j][j]
		for i := range j {
			share := m[i][j] / m[j][j]
			u[j][i] = float32(share)
			for k := range j {
				m[i][k] -= share * m[j][k]
			}
		}
	}
	for j := range d {
		d[j] = float32(m[j][j] / total)
	}
	return u, d
}

package quant

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The inputs do not fill their last block.
const inputs, outputs = 3*Block + 20, 200

func normalRows(seed uint64, rows int) [][]float32 {
	random, all := rand.New(rand.NewPCG(seed, 0)), make([][]float32, rows)
	for row := range all {
		for range inputs {
			all[row] = append(all[row], float32(random.NormFloat64()))
		}
	}
	return all
}

func momentsOf(rows [][]float32) Moments {
	moments := make(Moments, MomentsLen(inputs))
	for _, row := range rows {
		for i, v := range row {
			for j := i / Block * Block; j < min(inputs, (i/Block+1)*Block); j++ {
				moments[i*Block+j%Block] += v * row[j]
			}
		}
	}
	return moments
}

func padded(weights []float32) []float32 {
	return slices.Concat(weights, make([]float32, -len(weights)&(Block-1)))
}

// noise is the squared error of a rounded layer's outputs on x, as a share of their own square.
func noise(t *testing.T, levels Levels, moments Moments, layer, x [][]float32) float64 {
	factors := moments.Factors()
	round, scales, codes := Nibbles(levels, moments, factors), make([]float32, len(factors)/Block), make([]byte, len(factors))
	var missed, size float64
	for _, weights := range layer {
		require.NoError(t, round(padded(weights), scales, codes))
		var restored [inputs]float32
		for i := range restored {
			for j := range Block {
				restored[i] += factors[i] * Hadamard(i%Block, j) * scales[i/Block] * float32(levels[codes[i/Block*Block+j]])
			}
		}
		for _, row := range x {
			var want, got float64
			for i, v := range row {
				want, got = want+float64(v*weights[i]), got+float64(v*restored[i])
			}
			missed, size = missed+(got-want)*(got-want), size+want*want
		}
	}
	return missed / size
}

// Max (1960) gives the least error of 16 levels with one scale for a normal variable.
const evenlySpacedNoise, freelySpacedNoise = 0.01154, 0.009497

func TestAScaleForEachBlockBeatsTheBestSingleScale(t *testing.T) {
	layer, x := normalRows(1, outputs), normalRows(2, 100)
	even, normal := noise(t, EvenLevels, momentsOf(nil), layer, x), noise(t, NormalLevels, momentsOf(nil), layer, x)
	assert.Less(t, even, 0.65*evenlySpacedNoise)
	assert.Less(t, normal, 0.65*freelySpacedNoise)
	assert.Less(t, normal, 0.9*even)
}

func TestOutlyingWeightsDoNotDrownTheirBlock(t *testing.T) {
	layer, x := normalRows(1, outputs), normalRows(2, 100)
	for i, weights := range layer {
		weights[i%inputs] *= 10
	}
	assert.Less(t, noise(t, NormalLevels, momentsOf(nil), layer, x), 0.65*freelySpacedNoise)
}

func TestMomentsLowerTheErrorOnOtherInputsLikeTheSample(t *testing.T) {
	for name, distort := range map[string]func(row []float32){
		"loud inputs": func(row []float32) {
			row[5], row[40], row[70], row[100] = 30*row[5], 30*row[40], 30*row[70], 30*row[100]
		},
		"inputs that move together": func(row []float32) {
			for i := range row[1:] {
				row[i+1] += 3 * row[0]
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			layer, sample, x := normalRows(1, outputs), normalRows(2, 300), normalRows(3, 100)
			for _, row := range slices.Concat(sample, x) {
				distort(row)
			}
			assert.Less(t, noise(t, NormalLevels, momentsOf(sample), layer, x), noise(t, NormalLevels, momentsOf(nil), layer, x)/2)
		})
	}
}

func TestAnInputThatTheSampleNeverStirredStillCounts(t *testing.T) {
	layer, sample, x := normalRows(1, outputs), normalRows(2, 300), normalRows(3, 100)
	for _, row := range sample {
		row[3], row[50] = 0, 0
	}
	assert.Less(t, noise(t, NormalLevels, momentsOf(sample), layer, x), freelySpacedNoise)
}

func TestMomentsThatOverflowedAreIgnored(t *testing.T) {
	layer, x := normalRows(1, 10), normalRows(2, 10)
	overflowed := momentsOf(x)
	overflowed[7] = float32(math.Inf(1))
	assert.Equal(t, noise(t, NormalLevels, momentsOf(nil), layer, x), noise(t, NormalLevels, overflowed, layer, x)) //nolint:testifylint // Exactly.
}

func TestExtremeWeights(t *testing.T) {
	unknown := make(Moments, MomentsLen(Block))
	round, scales, codes := Nibbles(NormalLevels, unknown, unknown.Factors()), []float32{1}, make([]byte, Block)
	require.NoError(t, round(make([]float32, Block), scales, codes))
	assert.Zero(t, scales[0])
	for _, weight := range []float32{1e-30, -1e30} {
		require.NoError(t, round(padded([]float32{weight}), scales, codes))
		assert.InEpsilon(t, weight, Block*scales[0]*float32(NormalLevels[codes[0]]), 1e-5)
	}
	for _, weight := range []float64{math.NaN(), math.Inf(-1)} {
		assert.ErrorContains(t, round(padded([]float32{1, float32(weight)}), scales, codes), "not finite")
	}
}

func BenchmarkRound(b *testing.B) {
	moments, layer := momentsOf(normalRows(1, 100)), normalRows(2, outputs)
	round, scales, codes := Nibbles(NormalLevels, moments, moments.Factors()), make([]float32, 4), make([]byte, 4*Block)
	b.SetBytes(4 * Block)
	for i := 0; b.Loop(); i++ {
		_ = round(padded(layer[i%outputs]), scales, codes) // They are finite.
	}
}

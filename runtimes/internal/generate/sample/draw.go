package sample

import (
	"math"
	"math/bits"
)

// draw picks a candidate in proportion to exp(-gap), by the Gumbel-max method:
// each gets noise that depends only on key and its id, and the highest wins.
//
// Logits differ in their last bits from one batch to another. Here that changes
// the pick only when the two leaders all but tie. A walk along the cumulative
// distribution would change whenever it ends among many unlikely tokens, or
// when one token crosses a filter's edge.
func draw(candidates []candidate, key uint64) int32 {
	winner, best := candidates[0].id, math.Inf(-1)
	for _, c := range candidates {
		random := mix(key+uint64(c.id)*golden) | 1
		// The noise is at most -log(uniform), which the leading zeros bound,
		// so all but a few candidates lose without a logarithm.
		if float64(bits.LeadingZeros64(random)+1)*math.Ln2-float64(c.gap) <= best {
			continue
		}
		if score := gumbel(random) - float64(c.gap); score > best {
			winner, best = c.id, score
		}
	}
	return winner
}

func gumbel(random uint64) float64 {
	uniform := (float64(random>>12) + 0.5) / (1 << 52)
	return -math.Log(-math.Log1p(-uniform))
}

// golden and mix are SplitMix64's increment and output function. Its nth value
// costs no more than its next, so each token id can have its own.
const golden = 0x9e3779b97f4a7c15

func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

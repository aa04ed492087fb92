package sample

import "math"

const (
	digitBits = 11
	signBit   = 1 << 31
)

// cut finds the rank at which the weights, added from the lowest rank up, reach
// target, or the highest rank if they never do. It also returns how much of
// target the lower ranks leave. Target must be positive.
//
// It is a radix selection: each round sums the weights by one digit of the
// rank, and goes on with the candidates of the digit that reaches target.
func (s *Scratch) cut(candidates []candidate, target float64) (rank uint32, missing float64) {
	const mask = 1<<digitBits - 1
	for _, shift := range [...]uint{32 - digitBits, 32 - 2*digitBits, 0} {
		low, high := uint32(mask), uint32(0)
		for _, c := range candidates {
			digit := c.rank >> shift & mask
			s.histogram[digit] += float64(c.weight)
			low, high = min(low, digit), max(high, digit)
		}
		digit := low
		for ; digit < high && s.histogram[digit] < target; digit++ {
			target -= s.histogram[digit]
		}
		clear(s.histogram[low : high+1])

		contenders, n := s.contenders, 0
		for _, c := range candidates {
			contenders[n] = c
			n += oneIf(c.rank>>shift&mask == digit)
		}
		candidates = contenders[:n]
	}
	return candidates[0].rank, target
}

// keepRanks drops, in place, the candidates ranked after last.
func keepRanks(candidates []candidate, last uint32) []candidate {
	n := 0
	for _, c := range candidates {
		candidates[n] = c
		n += oneIf(c.rank <= last)
	}
	return candidates[:n]
}

// descendingRank is lower for a higher logit.
func descendingRank(logit float32) uint32 {
	b := math.Float32bits(withoutNegativeZero(logit))
	if b&signBit != 0 {
		return b
	}
	return signBit - 1 - b
}

// oneIf compiles to no branch. Whether a token passes a filter is too random
// for the processor to predict.
func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

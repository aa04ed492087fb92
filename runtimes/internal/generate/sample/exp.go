package sample

import "math"

// negligible is the gap below the best logit at which a token's probability
// counts as zero. A million such tokens together weigh about 1e-8.
const negligible = 32

const stepsPerUnit = 64

var decayTable = func() (table [negligible*stepsPerUnit + 1]float32) {
	for i := range len(table) - 1 {
		table[i] = float32(math.Exp(-float64(i) / stepsPerUnit))
	}
	return table
}()

// decay is exp(-gap) for gap >= 0, to float32's precision, from a table entry
// and two terms of Taylor's series.
func decay(gap float32) float32 {
	_, weight := decayStep(gap)
	return weight
}

// decayStep also says which entry of the table is nearest to gap.
func decayStep(gap float32) (step int32, weight float32) {
	// Floats that are not negative order as their bits do, and this way the
	// minimum takes no branch.
	gap = math.Float32frombits(min(math.Float32bits(gap), math.Float32bits(negligible)))
	step = int32(gap*stepsPerUnit + 0.5)
	rest := gap - float32(step)*(1.0/stepsPerUnit)
	return step, decayTable[step] * (1 + rest*(rest*0.5-1))
}

// LogSumExp is what to subtract from a logit to get its log-probability. It is
// NaN for logits that no token can be picked from.
func LogSumExp(logits []float32) float32 {
	token, err := argmax(logits)
	if err != nil {
		return float32(math.NaN())
	}
	best, sum := withoutNegativeZero(logits[token]), 0.0
	for ; len(logits) >= 4; logits = logits[4:] {
		sum += float64(decay(best-logits[0]) + decay(best-logits[1]) + (decay(best-logits[2]) + decay(best-logits[3])))
	}
	for _, logit := range logits {
		sum += float64(decay(best - logit))
	}
	return float32(float64(best) + math.Log(sum))
}

// withoutNegativeZero keeps best-logit from being -0, whose bits are large.
func withoutNegativeZero(best float32) float32 {
	if best == 0 {
		return 0
	}
	return best
}

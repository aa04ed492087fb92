package sample

import "math"

// topHTokens is how many of the best tokens transformers' top-h looks at.
const topHTokens = 100

// topH rules out all but the best tokens that together hold this share of the entropy.
func topH(logits []float32, scale float32, share float64) error {
	if _, err := argmax(logits); err != nil {
		return err
	}
	top := Top(logits, 0, topHTokens)
	var terms [topHTokens]float64
	var total, whole float64
	for i, t := range top {
		terms[i] = math.Exp(float64((t.Logprob - top[0].Logprob) * scale))
		total += terms[i]
	}
	for i := range top {
		if p := terms[i] / total; p > 0 {
			terms[i] = -p * math.Log(p)
		}
		whole += terms[i]
	}
	ruleOutAll(logits)
	var sum float64
	for i, t := range top {
		if sum += terms[i]; i == 0 || sum <= share*whole {
			logits[t.Token] = t.Logprob
		}
	}
	return nil
}

func entropy(candidates []candidate) float64 {
	total := weigh(candidates)
	return math.Log(total) + meanGap(candidates, total)
}

// meanGap takes candidates that have been weighed.
func meanGap(candidates []candidate, total float64) (mean float64) {
	for _, c := range candidates {
		mean += float64(c.weight * c.gap)
	}
	return mean / total
}

// keepLikely drops the candidates whose probability is below least, but never the best.
func keepLikely(candidates []candidate, least float64) []candidate {
	floor, best := least*weigh(candidates), 0.0
	for _, c := range candidates {
		best = max(best, float64(c.weight))
	}
	n := 0
	for _, c := range candidates {
		candidates[n] = c
		n += oneIf(float64(c.weight) >= min(floor, best))
	}
	return candidates[:n]
}

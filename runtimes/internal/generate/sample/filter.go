package sample

import (
	"math"
	"slices"
)

// candidate is a token that may still be drawn. Lists of them are in id order.
type candidate struct {
	id int32
	// gap is the distance below the best logit, over the temperature.
	gap float32
	// rank and weight are what the current filter cuts by. Low ranks stay.
	rank   uint32
	weight float32
}

// filter applies temperature, top-h, top-k, top-p, min-p, typical-p, epsilon and
// eta, in that order. At least one candidate is left.
func (s *Scratch) filter(logits []float32, options *Options) ([]candidate, error) {
	if len(s.candidates) < len(logits) {
		s.candidates = make([]candidate, len(logits))
		s.contenders = make([]candidate, len(logits))
	}
	scale := float32(min(1/options.Temperature, math.MaxFloat32))
	scale = max(scale, math.SmallestNonzeroFloat32)
	if options.TopH > 0 {
		if err := topH(logits, scale, options.TopH); err != nil {
			return nil, err
		}
	}

	reach := math.Float32bits(negligible) - 1
	if options.MinP > 0 {
		reach = min(reach, math.Float32bits(float32(max(0, -math.Log(options.MinP)))))
	}
	hasTopP := options.TopP > 0 && options.TopP < 1

	var candidates []candidate
	var total float64
	if options.TopK > 0 && options.TopK < len(logits) {
		var err error
		if candidates, err = s.topK(logits, scale, options.TopK); err != nil {
			return nil, err
		}
		total = weigh(candidates)
		candidates = keepRanks(candidates, reach)
	} else {
		token, err := argmax(logits)
		if err != nil {
			return nil, err
		}
		best := withoutNegativeZero(logits[token])
		if hasTopP {
			var edge uint32
			total, edge = s.survey(logits, best, scale, options.TopP)
			reach = min(reach, edge)
		}
		candidates = s.gather(logits, best, scale, reach)
	}
	// Min-p has applied out of turn, which is the same: both it and top-p keep
	// the best few, and total still counts what it dropped.
	if hasTopP {
		candidates = s.topP(candidates, options.TopP*total)
	}
	if options.TypicalP > 0 && options.TypicalP < 1 {
		candidates = s.typical(candidates, options.TypicalP)
	}
	if options.EpsilonCutoff > 0 && options.EpsilonCutoff < 1 {
		candidates = keepLikely(candidates, options.EpsilonCutoff)
	}
	if eta := options.EtaCutoff; eta > 0 && eta < 1 {
		candidates = keepLikely(candidates, min(eta, math.Sqrt(eta)*math.Exp(-entropy(candidates))))
	}
	return candidates, nil
}

// survey weighs the whole vocabulary, and finds a rank that top-p does not pass.
// That spares it a list of the many tokens in the tail.
func (s *Scratch) survey(logits []float32, best, scale float32, p float64) (total float64, edge uint32) {
	masses := s.histogram[:len(decayTable)]
	defer clear(masses)
	for _, logit := range logits {
		step, weight := decayStep((best - logit) * scale)
		masses[step] += float64(weight)
	}
	for _, mass := range masses {
		total += mass
	}
	step := 0
	for missing := p * total; missing > 0 && step < len(masses); step++ {
		missing -= masses[step]
	}
	return total, math.Float32bits(float32(step) / stepsPerUnit)
}

// gather lists the tokens up to the rank reach, ranked by gap.
func (s *Scratch) gather(logits []float32, best, scale float32, reach uint32) []candidate {
	candidates, n := s.candidates, 0
	for id, logit := range logits {
		gap := (best - logit) * scale
		rank := math.Float32bits(gap)
		candidates[n] = candidate{id: int32(id), gap: gap, rank: rank}
		n += oneIf(rank <= reach)
	}
	return candidates[:n]
}

// weigh gives each candidate its unnormalized probability, and adds them up.
func weigh(candidates []candidate) (total float64) {
	for i := range candidates {
		c := &candidates[i]
		c.weight = decay(c.gap)
		total += float64(c.weight)
	}
	return total
}

// topK lists the k best tokens and any that tie with the last, ranked by gap.
// It gathers tokens above a floor, and raises the floor when it has many.
func (s *Scratch) topK(logits []float32, scale float32, k int) ([]candidate, error) {
	candidates, floor, best := s.candidates[:0], negativeInfinity, negativeInfinity
	limit := max(4*k, 512)
	for id := nextAbove(logits, 0, floor); id < len(logits); id = nextAbove(logits, id+1, floor) {
		logit := logits[id]
		if isNaNOrPositiveInfinity(logit) {
			return nil, errNotFinite
		}
		best = max(best, logit)
		candidates = append(candidates, candidate{id: int32(id), rank: descendingRank(logit), weight: 1})
		if len(candidates) == limit {
			last, _ := s.cut(candidates, float64(k))
			candidates = keepRanks(candidates, last)
			kth := slices.IndexFunc(candidates, func(c candidate) bool { return c.rank == last })
			floor = math.Nextafter32(logits[candidates[kth].id], negativeInfinity)
			limit = max(limit, 2*len(candidates)) // Ties can keep the list long.
		}
	}
	if len(candidates) == 0 {
		return nil, ErrNoToken
	}
	last, _ := s.cut(candidates, float64(k))
	candidates = keepRanks(candidates, last)
	for i, c := range candidates {
		gap := (withoutNegativeZero(best) - logits[c.id]) * scale
		candidates[i] = candidate{id: c.id, gap: gap, rank: math.Float32bits(gap)}
	}
	return candidates, nil
}

// topP keeps the fewest best candidates whose weights reach target. Of those
// that tie at the edge, the lowest ids stay.
func (s *Scratch) topP(candidates []candidate, target float64) []candidate {
	weigh(candidates)
	last, missing := s.cut(candidates, target)
	n := 0
	for _, c := range candidates {
		candidates[n] = c
		n += oneIf(c.rank < last)
		if c.rank == last && missing > 0 {
			missing -= float64(c.weight)
			n++
		}
	}
	return candidates[:n]
}

// typical keeps the candidates whose surprise is nearest to the entropy, until
// they hold p of the probability. Surprise and gap differ by a constant, so
// those are the ones nearest to the mean gap.
func (s *Scratch) typical(candidates []candidate, p float64) []candidate {
	total := weigh(candidates)
	mean := float32(meanGap(candidates, total))
	for i := range candidates {
		candidates[i].rank = math.Float32bits(candidates[i].gap-mean) &^ signBit
	}
	last, _ := s.cut(candidates, p*total)
	return keepRanks(candidates, last)
}

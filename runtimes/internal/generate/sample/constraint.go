package sample

import (
	"math/bits"
	"slices"
)

// Constraint says which tokens may follow a text. It never changes, so
// sequences and beams may share one.
type Constraint interface {
	// Ready reports whether Allowed would return at once. It may wait briefly.
	Ready() bool
	// Allowed has bit id%64 of tokens[id/64] set for each token that may come
	// next. complete says that the text may end instead.
	Allowed() (tokens []uint64, complete bool, err error)
	// After is the constraint on what follows token. It does not wait.
	After(token int32) Constraint
}

// Ready reports whether Next can pick without waiting for the constraint.
func (s *Sampler) Ready() bool { return s.history.ready() }

// Ready reports whether Advance can go on without waiting for the constraint.
func (b *Beams) Ready() bool {
	return !slices.ContainsFunc(b.running, func(running beam) bool { return !running.history.ready() })
}

func (h *history) ready() bool { return h.constraint == nil || h.constraint.Ready() }

// shape applies the constraint and the penalties. A minimum length and the ban
// on repeats are matters of style, and yield when they leave the constraint nothing.
func (h *history) shape(logits []float32, options *Options, scratch *Scratch) error {
	if h.constraint == nil {
		h.penalize(logits, options)
		return nil
	}
	allowed, complete, err := h.constraint.Allowed()
	if err != nil {
		return err
	}
	ends := scratch.ends[:0]
	for _, id := range options.EOSTokenIDs {
		if ends = append(ends, negativeInfinity); complete && inVocabulary(logits, id) {
			ends[len(ends)-1] = logits[id]
		}
	}
	keepOnly(logits, allowed)
	for i, id := range options.EOSTokenIDs {
		if inVocabulary(logits, id) {
			logits[id] = ends[i]
		}
	}
	scratch.ends = ends

	mayYield := options.NoRepeatNgramSize > 0 || options.EncoderNoRepeatNgramSize > 0 || complete && h.generated < options.MinNewTokens
	if mayYield {
		scratch.masked = append(scratch.masked[:0], logits...)
	}
	h.penalize(logits, options)
	if mayYield && nextAbove(logits, 0, negativeInfinity) == len(logits) {
		lenient := *options
		lenient.NoRepeatNgramSize, lenient.EncoderNoRepeatNgramSize, lenient.MinNewTokens = 0, 0, 0
		copy(logits, scratch.masked)
		h.penalize(logits, &lenient)
	}
	return nil
}

// Set is the form in which [Options] takes the allowed tokens. It is nil for none.
func Set(ids []int32) []uint64 {
	if len(ids) == 0 {
		return nil
	}
	set := make([]uint64, slices.Max(ids)/64+1)
	for _, id := range ids {
		set[id/64] |= 1 << (id % 64)
	}
	return set
}

func keepOnly(logits []float32, allowed []uint64) {
	for start := 0; start < len(logits); start += 64 {
		block, banned := logits[start:min(start+64, len(logits))], ^uint64(0)
		if start/64 < len(allowed) {
			banned = ^allowed[start/64]
		}
		if banned == ^uint64(0) {
			copy(block, bannedBlock)
			continue
		}
		for ; banned != 0 && bits.TrailingZeros64(banned) < len(block); banned &= banned - 1 {
			block[bits.TrailingZeros64(banned)] = negativeInfinity
		}
	}
}

var bannedBlock = slices.Repeat([]float32{negativeInfinity}, 64)

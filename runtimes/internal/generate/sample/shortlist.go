package sample

import (
	"cmp"
	"math"
	"slices"

	"github.com/ortserve/ortserve/codecs"
)

// Shortlist sums a row of logits up. Most picks need no more, which spares a GPU
// the transfer of the row. Whatever is picked from it is what the row would give.
type Shortlist struct {
	// Logits are the row's highest, from the top, and Tokens say whose they are.
	Logits []float32
	Tokens []int32
	// Total is the row's [LogSumExp], and Vocabulary its length.
	Total      float32
	Vocabulary int
}

// floor is the most that a token which is not listed may have.
func (l *Shortlist) floor() float32 { return l.Logits[len(l.Logits)-1] }

// isSound is false if the row has a NaN or an infinity, for its logits to show what is wrong.
func (l *Shortlist) isSound() bool {
	isOutside := func(token int32) bool { return token < 0 || int(token) >= l.Vocabulary }
	return math.Abs(float64(l.Total)) <= math.MaxFloat32 && !slices.ContainsFunc(l.Tokens, isOutside)
}

// Logprob is that of a token which is listed.
func (l *Shortlist) Logprob(token int32) float32 {
	return l.Logits[slices.Index(l.Tokens, token)] - l.Total
}

// Top is the row's [Top]. It reports whether the list is enough to tell.
func (l *Shortlist) Top(n int) ([]Scored, bool) {
	if n == 0 {
		return nil, true
	}
	var top []Scored
	for i, logit := range l.Logits {
		if logit > l.floor() {
			top = append(top, Scored{l.Tokens[i], logit - l.Total})
		}
	}
	slices.SortFunc(top, func(a, b Scored) int { return cmp.Or(cmp.Compare(b.Logprob, a.Logprob), cmp.Compare(a.Token, b.Token)) })
	return slices.Clone(top[:min(n, len(top))]), len(top) >= n
}

// contenders is how many of the best tokens a pick looks at, or 0 if it may take any
// token. That is also so if a penalty can raise a token over better ones, or if the
// pick or its score depends on tokens that are far from the best.
func (o *Options) contenders() int {
	raises := o.penalizesRepetition() && o.RepetitionPenalty < 1 || o.FrequencyPenalty < 0 || o.PresencePenalty < 0 ||
		o.EncoderRepetitionPenalty > 1 || o.DecayFactor != 0 || o.RemoveInvalidValues ||
		slices.ContainsFunc(o.SequenceBias, func(b codecs.SequenceBias) bool { return b.Bias > 0 })
	for _, bias := range o.LogitBias {
		raises = raises || bias > 0
	}
	mayYield := o.Constraint != nil && o.NoRepeatNgramSize+o.EncoderNoRepeatNgramSize+o.MinNewTokens > 0
	switch {
	case raises || mayYield || o.Timestamps != nil || o.ScoresShaped:
		return 0
	case !o.samples():
		return 1
	case o.TopH > 0: // It comes before top-k.
		return 0
	default:
		return max(o.TopK, 0)
	}
}

// Narrows reports whether a shortlist of this length will usually do for the sampler's picks.
func (s *Sampler) Narrows(length int) bool { return s.contenders > 0 && s.contenders < length }

// NextAmong is [Sampler.Next] if the list is enough to tell the token. If not, it changes nothing.
func (s *Sampler) NextAmong(list *Shortlist, scratch *Scratch) (token int32, ok bool) {
	if !s.Narrows(len(list.Tokens)) || !list.isSound() || len(s.history.forced(&s.options)) > 0 {
		return 0, false
	}
	// Penalties only lower logits here, so those that are still over the floor are the row's best.
	leaders, err := s.leaders(list, scratch)
	if err != nil || len(leaders) < s.contenders {
		return 0, false
	}
	if s.options.samples() {
		if token, err = s.drawAmong(leaders, scratch); err != nil {
			return 0, false
		}
	} else {
		token = slices.MaxFunc(leaders, func(a, b leader) int { return cmp.Or(cmp.Compare(a.logit, b.logit), cmp.Compare(b.id, a.id)) }).id
	}
	s.history.add(token)
	return token, true
}

type leader struct {
	id    int32
	logit float32
}

// leaders shapes the listed logits, in a row where all others are ruled out.
func (s *Sampler) leaders(list *Shortlist, scratch *Scratch) ([]leader, error) {
	if len(scratch.sparse) != list.Vocabulary {
		scratch.sparse = slices.Repeat([]float32{negativeInfinity}, list.Vocabulary)
	}
	// After a panic it could hold anything.
	row := scratch.sparse
	scratch.sparse = nil
	for i, id := range list.Tokens {
		row[id] = list.Logits[i]
	}
	err := s.history.shape(row, &s.options, scratch)
	leaders := scratch.leaders[:0]
	for _, id := range list.Tokens {
		if row[id] > list.floor() {
			leaders = append(leaders, leader{id, row[id]})
		}
		row[id] = negativeInfinity
	}
	scratch.sparse, scratch.leaders = row, leaders
	return leaders, err
}

// drawAmong filters the leaders as a short row in the order of their ids, so that sums and ties come out the same.
func (s *Sampler) drawAmong(leaders []leader, scratch *Scratch) (int32, error) {
	slices.SortFunc(leaders, func(a, b leader) int { return cmp.Compare(a.id, b.id) })
	scratch.short = scratch.short[:0]
	for _, l := range leaders {
		scratch.short = append(scratch.short, l.logit)
	}
	// One more keeps the row longer than top-k.
	scratch.short = append(scratch.short, negativeInfinity)
	candidates, err := scratch.filter(scratch.short, &s.options)
	if err != nil {
		return 0, err
	}
	for i := range candidates {
		candidates[i].id = leaders[candidates[i].id].id
	}
	return s.draw(candidates), nil
}

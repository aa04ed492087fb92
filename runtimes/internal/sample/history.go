package sample

import (
	"cmp"
	"math"
	"slices"
)

// headroom is how many tokens a sequence generates before its history grows.
const headroom = 256

// history is what a sequence's penalties need to know of its past. A slice
// that no option needs stays nil.
type history struct {
	prompt, generated int
	tokens            []int32
	// seen holds each distinct token once, in id order.
	seen []occurrence
	// constraint is on the next token.
	constraint Constraint
}

type occurrence struct {
	id        int32
	generated int32
}

func (o *Options) penalizesRepetition() bool {
	return o.RepetitionPenalty > 0 && o.RepetitionPenalty != 1
}

func newHistory(options Options, prompt []int32) history {
	h := history{prompt: len(prompt), constraint: options.Constraint}
	if options.NoRepeatNgramSize > 0 || len(options.BadWords) > 0 {
		h.tokens = append(make([]int32, 0, len(prompt)+headroom), prompt...)
	}
	switch {
	case options.penalizesRepetition():
		distinct := slices.Compact(slices.Sorted(slices.Values(prompt)))
		h.seen = make([]occurrence, len(distinct), len(distinct)+headroom)
		for i, id := range distinct {
			h.seen[i].id = id
		}
	case options.FrequencyPenalty != 0 || options.PresencePenalty != 0:
		h.seen = make([]occurrence, 0, headroom)
	}
	return h
}

// clone leaves room for one more token.
func (h history) clone() history {
	if h.tokens != nil {
		h.tokens = append(make([]int32, 0, len(h.tokens)+1), h.tokens...)
	}
	if h.seen != nil {
		h.seen = append(make([]occurrence, 0, len(h.seen)+1), h.seen...)
	}
	return h
}

func (h *history) add(token int32) {
	h.generated++
	if h.constraint != nil {
		h.constraint = h.constraint.After(token)
	}
	if h.tokens != nil {
		h.tokens = append(h.tokens, token)
	}
	if h.seen != nil {
		i, found := slices.BinarySearchFunc(h.seen, token, func(o occurrence, id int32) int { return cmp.Compare(o.id, id) })
		if !found {
			h.seen = slices.Insert(h.seen, i, occurrence{id: token})
		}
		h.seen[i].generated++
	}
}

func (h *history) penalize(logits []float32, options *Options) {
	for id, bias := range options.LogitBias {
		if inVocabulary(logits, id) {
			logits[id] += bias
		}
	}
	for _, o := range h.seen {
		if inVocabulary(logits, o.id) {
			logits[o.id] = penalized(logits[o.id], o.generated, options)
		}
	}
	if n := options.NoRepeatNgramSize; n > 0 && len(h.tokens) >= n {
		suffix := h.tokens[len(h.tokens)-n+1:]
		for start, follower := range h.tokens[n-1:] {
			if slices.Equal(h.tokens[start:start+n-1], suffix) {
				ruleOut(logits, follower)
			}
		}
	}
	for _, word := range options.BadWords {
		last := len(word) - 1
		// transformers lets a lone end token through, so that a text can end.
		isEnd := last == 0 && slices.Contains(options.EOS, word[0])
		if !isEnd && len(word) <= len(h.tokens) && slices.Equal(h.tokens[len(h.tokens)-last:], word[:last]) {
			ruleOut(logits, word[last])
		}
	}
	if h.generated < options.MinNewTokens {
		ruleOut(logits, options.EOS...)
	}
	if h.prompt+h.generated == 1 {
		force(logits, options.ForcedBOS)
	}
	if h.generated == options.MaxNewTokens-1 {
		force(logits, options.ForcedEOS)
	}
	ruleOut(logits, options.Suppress...)
}

// force makes these tokens certain, if there are any.
func force(logits []float32, ids []int32) {
	if len(ids) == 0 {
		return
	}
	for id := range logits {
		logits[id] = negativeInfinity
	}
	for _, id := range ids {
		if inVocabulary(logits, id) {
			logits[id] = 0
		}
	}
}

func penalized(logit float32, timesGenerated int32, options *Options) float32 {
	x := float64(logit)
	if math.IsInf(x, 0) {
		return logit
	}
	if options.penalizesRepetition() {
		if x < 0 {
			x *= options.RepetitionPenalty
		} else {
			x /= options.RepetitionPenalty
		}
	}
	if timesGenerated > 0 {
		x -= options.FrequencyPenalty*float64(timesGenerated) + options.PresencePenalty
	}
	// An extreme penalty must not look like a broken model or a banned token.
	return float32(max(-math.MaxFloat32, min(x, math.MaxFloat32)))
}

func ruleOut(logits []float32, ids ...int32) {
	for _, id := range ids {
		if inVocabulary(logits, id) {
			logits[id] = negativeInfinity
		}
	}
}

func inVocabulary(logits []float32, id int32) bool { return id >= 0 && int(id) < len(logits) }

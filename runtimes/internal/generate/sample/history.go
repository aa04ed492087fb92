package sample

import (
	"cmp"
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
	// source holds each distinct token of the source once. It never changes.
	source []int32
	// constraint is on the next token.
	constraint Constraint
	timestamps *Timestamps
	times      times
}

type occurrence struct {
	id        int32
	generated int32
}

func (o *Options) penalizesRepetition() bool {
	return o.RepetitionPenalty > 0 && o.RepetitionPenalty != 1
}

func newHistory(options Options, prompt []int32) history {
	h := history{prompt: len(prompt), constraint: options.Constraint, timestamps: options.Timestamps}
	if options.NoRepeatNgramSize+options.EncoderNoRepeatNgramSize+len(options.BadWords)+len(options.BadNewWords)+len(options.SequenceBias) > 0 {
		h.tokens = append(make([]int32, 0, len(prompt)+headroom), prompt...)
	}
	if options.EncoderRepetitionPenalty > 0 && options.EncoderRepetitionPenalty != 1 {
		h.source = slices.Compact(slices.Sorted(slices.Values(options.Source)))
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
	if h.timestamps != nil {
		h.times = h.times.after(token, h.timestamps)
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

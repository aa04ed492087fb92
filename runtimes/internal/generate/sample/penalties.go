package sample

import (
	"math"
	"slices"
)

// penalize takes every step that comes before the temperature.
func (h *history) penalize(logits []float32, options *Options) {
	h.reweigh(logits, options)
	h.ban(logits, options)
	forced := h.forced(options)
	if len(forced) > 0 {
		force(logits, forced)
	}
	if options.RemoveInvalidValues {
		h.removeInvalid(logits)
	}
	if options.DecayFactor != 0 && h.generated > options.DecayStart {
		hasten(logits, options.EOSTokenIDs, math.Pow(options.DecayFactor, float64(h.generated-options.DecayStart)))
	}
	ruleOut(logits, options.SuppressTokens...)
	if h.isAtStart(options) {
		ruleOut(logits, options.BeginSuppressTokens...)
	}
	if options.Allowed != nil && len(forced) == 0 {
		keepOnly(logits, options.Allowed)
	}
	if h.timestamps != nil {
		h.times.restrict(logits, h.timestamps)
	}
}

// forced has the tokens of which one must come next, if any must.
func (h *history) forced(options *Options) []int32 {
	switch {
	case h.generated == options.MaxNewTokens-1 && len(options.ForcedEOS) > 0:
		return options.ForcedEOS
	case h.prompt+h.generated == 1:
		return options.ForcedBOS
	default:
		return nil
	}
}

func (h *history) reweigh(logits []float32, options *Options) {
	for id, bias := range options.LogitBias {
		if inVocabulary(logits, id) {
			logits[id] += bias
		}
	}
	for _, b := range options.SequenceBias {
		if id, isNext := completes(h.tokens, b.Tokens); isNext && inVocabulary(logits, id) {
			logits[id] = adjusted(logits[id], 1, float64(b.Bias))
		}
	}
	for _, id := range h.source {
		if inVocabulary(logits, id) {
			logits[id] = adjusted(logits[id], 1/options.EncoderRepetitionPenalty, 0)
		}
	}
	repetition := 1.0
	if options.penalizesRepetition() {
		repetition = options.RepetitionPenalty
	}
	for _, o := range h.seen {
		if inVocabulary(logits, o.id) {
			penalty := options.FrequencyPenalty*float64(o.generated) + options.PresencePenalty*float64(min(o.generated, 1))
			logits[o.id] = adjusted(logits[o.id], repetition, -penalty)
		}
	}
}

func (h *history) ban(logits []float32, options *Options) {
	h.banRuns(logits, h.tokens, options.NoRepeatNgramSize)
	h.banRuns(logits, options.Source, options.EncoderNoRepeatNgramSize)
	for _, word := range options.BadWords {
		// transformers lets a lone end token through, so that a text can end.
		if id, isNext := completes(h.tokens, word); isNext && (len(word) > 1 || !slices.Contains(options.EOSTokenIDs, id)) {
			ruleOut(logits, id)
		}
	}
	for _, word := range options.BadNewWords {
		if id, isNext := completes(h.tokens[h.prompt:], word); isNext {
			ruleOut(logits, id)
		}
	}
	if h.generated < options.MinNewTokens {
		ruleOut(logits, options.EOSTokenIDs...)
	}
}

// banRuns rules out each token that would repeat a run of n tokens from text.
func (h *history) banRuns(logits []float32, text []int32, n int) {
	for end := n; n > 0 && end <= len(text); end++ {
		if id, isNext := completes(h.tokens, text[end-n:end]); isNext {
			ruleOut(logits, id)
		}
	}
}

// completes returns a run's last token, and whether tokens end with the rest of it.
func completes(tokens, run []int32) (id int32, isNext bool) {
	last := len(run) - 1
	return run[last], last <= len(tokens) && slices.Equal(tokens[len(tokens)-last:], run[:last])
}

// isAtStart is true at the first token that is not forced.
func (h *history) isAtStart(options *Options) bool {
	return h.generated == oneIf(h.prompt == 1 && len(options.ForcedBOS) > 0)
}

func (h *history) removeInvalid(logits []float32) {
	for id, logit := range logits {
		switch {
		case math.IsNaN(float64(logit)):
			logits[id] = 0
		case logit != negativeInfinity || h.constraint == nil: // What a constraint rules out stays out.
			logits[id] = finite(float64(logit))
		}
	}
}

// hasten raises each end token's logit by growth-1 times its size.
func hasten(logits []float32, ends []int32, growth float64) {
	for i, id := range ends {
		if inVocabulary(logits, id) && logits[id] != 0 && slices.Index(ends, id) == i {
			logits[id] = adjusted(logits[id], 1, math.Abs(float64(logits[id]))*(growth-1))
		}
	}
}

// force makes these tokens certain.
func force(logits []float32, ids []int32) {
	ruleOutAll(logits)
	for _, id := range ids {
		if inVocabulary(logits, id) {
			logits[id] = 0
		}
	}
}

// adjusted lowers a logit by the factor penalty, whatever its sign, and then adds bias.
func adjusted(logit float32, penalty, bias float64) float32 {
	switch x := float64(logit); {
	case math.IsInf(x, 0):
		return logit
	case math.IsInf(bias, -1):
		return negativeInfinity
	case x < 0:
		return finite(x*penalty + bias)
	default:
		return finite(x/penalty + bias)
	}
}

// finite keeps an extreme penalty from looking like a broken model or a banned token.
func finite(x float64) float32 { return float32(max(-math.MaxFloat32, min(x, math.MaxFloat32))) }

func ruleOutAll(logits []float32) {
	for id := range logits {
		logits[id] = negativeInfinity
	}
}

func ruleOut(logits []float32, ids ...int32) {
	for _, id := range ids {
		if inVocabulary(logits, id) {
			logits[id] = negativeInfinity
		}
	}
}

func inVocabulary(logits []float32, id int32) bool { return id >= 0 && int(id) < len(logits) }

package sample

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/ortserve/ortserve/codecs"
)

// Hypothesis is one continuation that a beam search has found.
type Hypothesis struct {
	Tokens []int32
	// Logprobs are the model's own, before penalties, unless the options have ScoresShaped.
	Logprobs []float32
	// Stopped says that StopsBeam ended it.
	Stopped bool
	score   float32
}

// deadScore keeps a beam that only fills its place from being picked.
const deadScore = -1e9

// Beams is one beam search.
type Beams struct {
	options  Options
	running  []beam
	finished []Hypothesis
	best     []continuation
	parents  []int
	random   uint64
}

type beam struct {
	Hypothesis
	history history
}

// continuation is a running beam and one more token.
type continuation struct {
	parent         int
	token          int32
	score, logprob float32
	// rank is the score, with noise if the search samples.
	rank float32
}

// NewBeams starts a search whose beams all equal the prompt.
func NewBeams(options Options, prompt []int32) *Beams {
	b := &Beams{options: options, running: make([]beam, options.NumBeams), random: firstRandom(options)}
	start := newHistory(options, prompt)
	for i := range b.running {
		if b.running[i].history = start; i > 0 {
			b.running[i].score = deadScore
		}
	}
	return b
}

// Tokens are what a running beam has generated.
func (b *Beams) Tokens(beam int) []int32 { return b.running[beam].Tokens }

// Results are the finished hypotheses, best first.
func (b *Beams) Results() []Hypothesis { return b.finished }

// Advance extends the search by one token, given each beam's logits, which it
// overwrites. With last, every beam ends here. It returns the beam that each
// new one continues, or nil when the search is over.
func (b *Beams) Advance(logits [][]float32, last bool, scratch *Scratch) (parents []int, err error) {
	b.best = b.best[:0]
	for parent, row := range logits {
		if err := b.offer(parent, row, scratch); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(b.best, func(x, y continuation) int { return cmp.Compare(y.score, x.score) })
	length := len(b.running[0].Tokens) + 1
	last = last || length == b.options.MaxNewTokens

	next := make([]beam, 0, b.options.NumBeams)
	b.parents = b.parents[:0]
	for rank, c := range b.best {
		if len(next) == b.options.NumBeams {
			break
		}
		stops := b.options.StopsBeam != nil && b.options.StopsBeam(b.Tokens(c.parent), c.token)
		ends := last || stops || slices.Contains(b.options.EOSTokenIDs, c.token)
		if ends && rank < b.options.NumBeams {
			finished := b.extend(c).Hypothesis
			finished.Stopped = stops
			b.finish(finished)
		} else if !ends {
			next, b.parents = append(next, b.extend(c)), append(b.parents, c.parent)
		}
	}
	if len(next) == 0 || b.settled(next[0].score, length) {
		if len(b.finished) == 0 {
			return nil, ErrNoToken
		}
		return nil, nil
	}
	for len(next) < b.options.NumBeams {
		filler := next[0]
		filler.score = deadScore
		next, b.parents = append(next, filler), append(b.parents, b.parents[0])
	}
	b.running = next
	return b.parents, nil
}

// offer merges one beam's continuations into the best, of which it keeps enough
// that every beam can go on even if all the end tokens rank first.
func (b *Beams) offer(parent int, logits []float32, scratch *Scratch) error {
	if !normalize(logits) {
		return errNotFinite
	}
	scratch.logprobs = append(scratch.logprobs[:0], logits...)
	from := &b.running[parent]
	if err := from.history.shape(logits, &b.options, scratch); err != nil {
		return err
	}
	if b.options.ScoresShaped {
		copy(scratch.logprobs, logits)
		normalize(scratch.logprobs)
	}
	if b.options.samples() {
		if err := b.warp(logits, scratch); err != nil {
			return err
		}
	}
	if b.options.RenormalizeLogits {
		normalize(logits) // Logits that it cannot mend offer nothing, or fail below.
	}

	keep := max(2, 1+len(b.options.EOSTokenIDs)) * b.options.NumBeams
	floor := func() float32 {
		if len(b.best) < keep || b.options.samples() {
			return negativeInfinity
		}
		return b.best[keep-1].score - from.score
	}
	for id := nextAbove(logits, 0, floor()); id < len(logits); id = nextAbove(logits, id+1, floor()) {
		if isNaNOrPositiveInfinity(logits[id]) {
			return errNotFinite
		}
		score := from.score + logits[id]
		c := continuation{parent, int32(id), score, scratch.logprobs[id], score}
		if b.options.samples() { // The best ranks are then a draw without replacement.
			b.random += golden
			c.rank += float32(gumbel(mix(b.random)))
		}
		b.best = insertRanked(b.best, c, keep, func(c continuation) float32 { return c.rank })
	}
	return nil
}

// warp applies the temperature and the filters. They leave enough tokens for a
// beam to go on past the end tokens.
func (b *Beams) warp(logits []float32, scratch *Scratch) error {
	candidates, err := scratch.filter(logits, &b.options)
	if errors.Is(err, ErrNoToken) {
		return nil // Other beams may go on.
	} else if err != nil {
		return err
	}
	kept := Top(logits, 0, max(2, 1+len(b.options.EOSTokenIDs)))
	for _, c := range candidates {
		kept = append(kept, Scored{c.id, logits[c.id]})
	}
	ruleOutAll(logits)
	for _, token := range kept {
		logits[token.Token] = finite(float64(token.Logprob) / b.options.Temperature)
	}
	return nil
}

// normalize turns logits into log-probabilities, if a token can be picked from them.
func normalize(logits []float32) bool {
	total := LogSumExp(logits)
	if isNaNOrPositiveInfinity(total) {
		return false
	}
	for id := range logits {
		logits[id] -= total
	}
	return true
}

func (b *Beams) extend(c continuation) beam {
	from := b.running[c.parent]
	extended := beam{
		Hypothesis: Hypothesis{Tokens: append(slices.Clip(from.Tokens), c.token), Logprobs: append(slices.Clip(from.Logprobs), c.logprob), score: c.score},
		history:    from.history.clone(),
	}
	extended.history.add(c.token)
	return extended
}

func (b *Beams) finish(h Hypothesis) {
	h.score = b.normalized(h.score, len(h.Tokens))
	b.finished = insertRanked(b.finished, h, b.options.NumBeams, func(h Hypothesis) float32 { return h.score })
}

func (b *Beams) normalized(score float32, length int) float32 {
	return float32(float64(score) / math.Pow(float64(length), b.options.LengthPenalty))
}

// settled reports whether the best running beam is given up on.
func (b *Beams) settled(bestRunning float32, length int) bool {
	if len(b.finished) < b.options.NumBeams {
		return false
	}
	if b.options.EarlyStopping == codecs.StopWhenUnableToImprove && b.options.LengthPenalty > 0 {
		length = b.options.MaxNewTokens
	}
	return b.options.EarlyStopping == codecs.StopWhenEnoughFinished || b.normalized(bestRunning, length) <= b.finished[len(b.finished)-1].score
}

// insertRanked keeps at most limit items, best first; a tie goes to the earlier.
func insertRanked[T any](ranked []T, item T, limit int, score func(T) float32) []T {
	at := len(ranked)
	for at > 0 && score(ranked[at-1]) < score(item) {
		at--
	}
	ranked = slices.Insert(ranked, at, item)
	return ranked[:min(len(ranked), limit)]
}

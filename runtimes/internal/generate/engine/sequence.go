package engine

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
)

// sequence is a request in progress. Only stopped is shared with its reader.
type sequence struct {
	Request
	job     *Job
	output  int
	stopped atomic.Bool
	// since is when it was queued, and then when it was first admitted.
	since time.Time

	// leader reads the prompt. It is the only row, or one among rows, which
	// are in the order of the search's beams.
	leader         *row
	rows           []*row
	encoded        bool
	promptLogprobs []float32
	promptTop      [][]sample.Scored
	sampler        *sample.Sampler
	beams          *sample.Beams
	// parents, between a search's step and the reordering of its rows, are the
	// beams that the new ones continue.
	parents []int
}

// row is what one slot holds: a sequence, or one of its beams.
type row struct {
	*sequence
	slot int
	// tokens is the prompt and what has followed, of which the first cached
	// are in the slot.
	tokens []int32
	cached int
	// logits are the last run's, in the model's memory.
	logits []float32
}

func (s *sequence) gone() bool { return s.stopped.Load() || s.job.ctx.Err() != nil }

// fail ends the whole job, unless this part of it is done already.
func (s *sequence) fail(err error) {
	if !s.stopped.Load() {
		s.job.end(err)
	}
}

// addTo is the cache that can also take the sequence's next step.
func (s *sequence) addTo(size CacheSize) CacheSize {
	length := len(s.Prompt)
	if s.leader != nil {
		length = len(s.leader.tokens)
	}
	return CacheSize{Slots: size.Slots + s.width(), Tokens: max(size.Tokens, length), Source: max(size.Source, len(s.Source))}
}

// start is put off until admission, so that a long queue costs little memory.
func (s *sequence) start() {
	s.leader = &row{sequence: s, tokens: slices.Clone(s.Prompt)}
	s.rows = []*row{s.leader}
	if s.width() > 1 {
		s.beams = sample.NewBeams(s.Sampling, s.Prompt)
	} else {
		s.sampler = sample.New(s.Sampling, s.Prompt)
	}
}

// rewind readies a sequence that lost its slots to read its tokens again. A
// search has delivered nothing yet, so it simply starts over.
func (s *sequence) rewind() {
	if s.beams != nil {
		s.start()
	}
	s.leader.cached, s.encoded = 0, false
}

// prefillEnd is how many tokens a row reads before it joins the batch. A
// search leaves the last for all its beams to read, and an encoder-decoder's
// start token is not worth a run of its own.
func (r *row) prefillEnd() int {
	if r.beams != nil || r.Source != nil {
		return len(r.tokens) - 1
	}
	return len(r.tokens)
}

// scoresPrompt is true until every token of the prompt but the first has a score.
func (s *sequence) scoresPrompt() bool {
	return s.ScorePrompt && len(s.promptLogprobs) < len(s.Prompt)-1
}

func (s *sequence) pastDeadline() bool { return !s.Deadline.IsZero() && time.Now().After(s.Deadline) }

// finishOf says whether the sequence ends with this token, its nth.
func (s *sequence) finishOf(token int32, n int, outOfTime bool) codecs.FinishReason {
	switch {
	case n == s.Sampling.MaxNewTokens && len(s.Sampling.ForcedEOS) > 0: // The text was cut, however it ends.
		return codecs.FinishLength
	case slices.Contains(s.Sampling.EOSTokenIDs, token):
		return codecs.FinishEOS
	case n == s.Sampling.MaxNewTokens:
		return codecs.FinishLength
	case outOfTime:
		return codecs.FinishTime
	default:
		return ""
	}
}

package engine

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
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

	// tokens are the prompt and, unless this is a search, what has followed.
	tokens         []int32
	sampler        *sample.Sampler
	beams          *sample.Beams
	drafter        drafter
	promptLogprobs []float32
	promptTop      [][]sample.Scored

	// tables and states have an entry for each row: one, or each beam once the prompt is read.
	tables []kv.Table
	states []any
	// slots are the same for a recurrent model, and otherwise nil. Each has one block.
	slots  []kv.Table
	source kv.Table
	// cached is how many of each row's tokens are in its blocks.
	cached int
	// reused is how many of the prompt's it was spared, before it first lost its blocks.
	reused int
	// outgrew is the blocks that it needed when it last lost them.
	outgrew int
	// aloneUntil is how many tokens it reads in runs of its own, after a run that it shared failed.
	aloneUntil int
	// postponed are the logits of each row's last token, until it can pick from them.
	postponed []float32
	// lengthened is set once its new tokens have taken it past the short context. A search
	// then first rereads its prompt, in one row.
	lengthened, rereadsPrompt bool

	// withheld are the events that Then has yet to see, and sequel is what it has just returned.
	withheld []Event
	sequel   *Request

	step turn
}

// turn is a sequence's part in the current step.
type turn struct {
	// reads is how many tokens each row reads before the drafts.
	reads  int
	drafts []int32
	// pause, unless 0, is the count of cached tokens at which a snapshot is due.
	pause int
	// accepted counts the drafts that proved right.
	accepted int
	// first is where its wanted tokens start, among the run's.
	first int
	// parents are the beams that a search's new ones continue.
	parents []int
}

func (s *sequence) gone() bool { return s.stopped.Load() || s.job.ctx.Err() != nil }

// fail ends the whole job, unless this part of it is done already.
func (s *sequence) fail(err error) {
	if !s.stopped.Load() {
		s.job.end(err)
	}
}

// start is put off until admission, so that a long queue costs little memory.
func (s *sequence) start() {
	s.tokens, s.lengthened, s.rereadsPrompt = slices.Clone(s.Prompt), false, false
	if s.beams, s.sampler = nil, nil; s.width() > 1 {
		s.beams = sample.NewBeams(s.Sampling, s.Prompt)
	} else {
		s.sampler = sample.New(s.Sampling, s.Prompt)
	}
}

// length is each row's tokens, cached or not.
func (s *sequence) length() int {
	if s.beams != nil && !s.rereadsPrompt {
		return len(s.tokens) + len(s.beams.Tokens(0))
	}
	return len(s.tokens)
}

// unread are a row's tokens that are not cached.
func (s *sequence) unread(row int) []int32 {
	if s.cached < len(s.tokens) {
		return s.tokens[s.cached:]
	}
	return s.beams.Tokens(row)[s.cached-len(s.tokens):]
}

// scoresPrompt is true until every token of the prompt but the first has a score.
func (s *sequence) scoresPrompt() bool {
	return s.ScorePrompt && len(s.promptLogprobs) < len(s.Prompt)-1
}

// wanted is how many of a row's tokens give logits in this step.
func (s *sequence) wanted() int {
	switch {
	case s.scoresPrompt():
		return s.step.reads
	case s.cached+s.step.reads < s.length(), s.rereadsPrompt:
		return 0
	default:
		return 1 + len(s.step.drafts)
	}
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

package engine

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/ortserve/ortserve/runtimes/internal/sample"
)

// sequence is a request in progress. Only stopped is shared with its reader.
type sequence struct {
	Request
	job     *Job
	index   int
	stopped atomic.Bool
	// since is when it was queued, and then when it was first admitted.
	since time.Time

	// tokens is the prompt and what has followed, of which the first cached
	// are in the sequence's slot.
	tokens  []int32
	cached  int
	sampler *sample.Sampler
}

func (s *sequence) gone() bool { return s.stopped.Load() || s.job.ctx.Err() != nil }

// length is what its slot must hold before the next token can be picked.
func (s *sequence) length() int { return max(len(s.tokens), len(s.Prompt)) }

// start is put off until admission, so that a long queue costs little memory.
func (s *sequence) start() {
	s.tokens = slices.Clone(s.Prompt)
	s.sampler = sample.New(s.Sampling, s.Prompt)
}

// picker turns logits into tokens, with buffers that all sequences share.
type picker struct {
	scratch sample.Scratch
	raw     []float32
}

// pick appends the sequence's next token and delivers it.
func (p *picker) pick(s *sequence, logits []float32) {
	if s.Logprobs {
		p.raw = append(p.raw[:0], logits...)
	}
	token, err := s.sampler.Next(logits, &p.scratch)
	if err != nil {
		s.job.end(err)
		return
	}
	s.tokens = append(s.tokens, token)
	event := Event{Request: s.index, Token: token}
	if s.Logprobs {
		event.Logprob = p.raw[token] - sample.LogSumExp(p.raw)
	}
	switch {
	case slices.Contains(s.Sampling.EOS, token):
		event.Finish = ReachedEOS
	case len(s.tokens)-len(s.Prompt) == s.MaxNewTokens:
		event.Finish = ReachedLength
	case !s.Deadline.IsZero() && time.Now().After(s.Deadline):
		event.Finish = ReachedDeadline
	}
	if event.Finish != Unfinished {
		s.stopped.Store(true)
	}
	s.job.deliver(event)
}

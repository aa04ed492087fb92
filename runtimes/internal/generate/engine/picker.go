package engine

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
)

// logitsWorthAThread is enough work to be worth waking one.
const logitsWorthAThread = 1 << 17

// pickTogether takes each sequence of a step one token on. The model's threads
// are idle meanwhile, so a large step is shared out.
func (b *batch) pickTogether(rows []*row, logits int) {
	var taken atomic.Int64
	work := func(p *picker) {
		for i := int(taken.Add(1)) - 1; i < len(rows); i = int(taken.Add(1)) - 1 {
			p.advance(rows[i])
		}
	}
	var helpers sync.WaitGroup
	for i := 1; i < min(len(b.pickers), logits/b.logitsPerPicker); i++ {
		helpers.Go(func() { work(&b.pickers[i]) })
	}
	work(&b.pickers[0])
	helpers.Wait()
}

// picker turns logits into tokens, with buffers that it reuses for each sequence.
type picker struct {
	scratch sample.Scratch
	raw     []float32
	rows    [][]float32
}

func (p *picker) advance(r *row) {
	defer func() {
		if cause := recover(); cause != nil {
			r.fail(fmt.Errorf("generation failed: %v", cause))
		}
	}()
	if r.beams == nil {
		p.pick(r)
	} else if r == r.leader {
		p.advanceBeams(r.sequence)
	}
}

// pick appends a row's next token and delivers it.
func (p *picker) pick(r *row) {
	if !r.sampler.Ready() {
		r.sitOut()
		return
	}
	if r.Logprobs {
		p.raw = append(p.raw[:0], r.logits...)
	}
	token, err := r.sampler.Next(r.logits, &p.scratch)
	if err != nil {
		r.fail(err)
		return
	}
	r.tokens = append(r.tokens, token)
	event := Event{Output: r.output, Token: token, Finish: r.finishOf(token, len(r.tokens)-len(r.Prompt), r.pastDeadline())}
	if r.Logprobs {
		total := sample.LogSumExp(p.raw)
		event.Logprob, event.Top = p.raw[token]-total, sample.Top(p.raw, total, r.TopTokens)
	}
	event.PromptLogprobs, event.PromptTop = r.promptLogprobs, r.promptTop
	if event.Finish != "" {
		r.stopped.Store(true)
	}
	r.job.deliver(event)
}

// sitOut has the rows read their last token again at the next step, so that
// the batch does not wait for one sequence's constraint.
func (s *sequence) sitOut() {
	for _, r := range s.rows {
		r.cached--
	}
}

// advanceBeams takes a search one token on.
func (p *picker) advanceBeams(s *sequence) {
	if !s.beams.Ready() {
		s.sitOut()
		return
	}
	p.rows = p.rows[:0]
	for _, r := range s.rows {
		p.rows = append(p.rows, r.logits)
	}
	parents, err := s.beams.Advance(p.rows, s.pastDeadline(), &p.scratch)
	switch {
	case err != nil:
		s.fail(err)
	case parents == nil:
		s.deliverResults()
	default:
		s.parents = parents
	}
}

// reorder leaves each beam in its parent's slot if it can. The other children
// take the slots of beams that died, and copy only where the two differ.
func (s *sequence) reorder(model Model) error {
	old, parents := slices.Clone(s.rows), s.parents
	s.parents = nil
	var dead []*row
	for i, r := range old {
		if !slices.Contains(parents, i) {
			dead = append(dead, r)
		}
	}
	for beam, parent := range parents {
		from := old[parent]
		if s.rows[beam] = from; slices.Index(parents, parent) == beam {
			continue
		}
		s.rows[beam], dead = dead[0], dead[1:]
		shared := len(s.Prompt)
		for shared < from.cached && from.tokens[shared] == s.rows[beam].tokens[shared] {
			shared++
		}
		if err := model.Copy(s.rows[beam].slot, from.slot, shared, from.cached); err != nil {
			return err
		}
	}
	for beam, r := range s.rows {
		r.tokens = append(r.tokens[:len(s.Prompt)], s.beams.Tokens(beam)...)
	}
	return nil
}

func (s *sequence) deliverResults() {
	results := s.beams.Results()
	if len(results) < s.Results {
		s.fail(sample.ErrNoToken)
		return
	}
	s.stopped.Store(true)
	var events []Event
	for i, result := range results[:max(s.Results, 1)] {
		for n, token := range result.Tokens {
			finish := s.finishOf(token, n+1, n+1 == len(result.Tokens))
			if result.Stopped && n+1 == len(result.Tokens) && finish != codecs.FinishEOS {
				finish = codecs.FinishStop
			}
			events = append(events, Event{Output: s.output + i, Token: token, Logprob: result.Logprobs[n], PromptLogprobs: s.promptLogprobs, Finish: finish})
		}
	}
	s.job.deliver(events...)
}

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

// pickTogether takes each sequence of a step on. The model's threads are idle
// meanwhile, so a large step is shared out.
func (b *batch) pickTogether(stepping []*sequence, logits int) {
	var taken atomic.Int64
	work := func(p *picker) {
		for i := int(taken.Add(1)) - 1; i < len(stepping); i = int(taken.Add(1)) - 1 {
			p.advance(stepping[i], &b.results)
		}
	}
	var helpers sync.WaitGroup
	for i := 1; i < min(len(b.pickers), len(stepping), logits/b.logitsPerPicker); i++ {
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

func (p *picker) advance(s *sequence, r *results) {
	defer func() {
		if cause := recover(); cause != nil {
			s.fail(fmt.Errorf("generation failed: %v", cause))
		}
	}()
	next := s.step.first
	if s.scoresPrompt() {
		logits, err := r.fetch(next, s.step.reads)
		if err != nil {
			s.fail(err)
			return
		}
		s.score(logits, r.Vocabulary)
		next += s.step.reads - 1
	}
	switch s.cached += s.step.reads; {
	case s.cached < s.length():
	case s.rereadsPrompt:
		s.rereadsPrompt, s.step.parents = false, make([]int, s.width())
	case s.onlyScores():
		s.stopped.Store(true)
		s.job.deliver(Event{Output: s.output, PromptLogprobs: s.promptLogprobs, PromptTop: s.promptTop, Reused: s.reused, Finish: codecs.FinishLength})
	case s.beams != nil:
		p.advanceBeams(s, r, next)
	default:
		// Each draft that is picked was read already, and has the next logits.
		for p.pick(s, r, next+s.step.accepted) && s.pickedDraft() {
			s.step.accepted++
			s.cached++
		}
	}
}

func (s *sequence) pickedDraft() bool {
	return s.step.accepted < len(s.step.drafts) && s.tokens[len(s.tokens)-1] == s.step.drafts[s.step.accepted]
}

// score takes the logits that follow each token of a step.
func (s *sequence) score(logits []float32, vocabulary int) {
	position := s.cached
	for row := range slices.Chunk(logits, vocabulary) {
		// A sequence that lost its blocks reads again what it has scored already.
		if position == len(s.promptLogprobs) && s.scoresPrompt() {
			total := sample.LogSumExp(row)
			s.promptLogprobs = append(s.promptLogprobs, row[s.Prompt[position+1]]-total)
			s.promptTop = append(s.promptTop, sample.Top(row, total, s.TopTokens))
		}
		position++
	}
}

// pick appends a sequence's next token and delivers it. It reports whether another may follow at once.
func (p *picker) pick(s *sequence, r *results, index int) bool {
	if !s.sampler.Ready() {
		s.sitOut(r, index)
		return false
	}
	event, err := p.choose(s, r, index)
	if err != nil {
		s.fail(err)
		return false
	}
	s.tokens = append(s.tokens, event.Token)
	event.Output, event.Finish = s.output, s.finishOf(event.Token, len(s.tokens)-len(s.Prompt), s.pastDeadline())
	event.PromptLogprobs, event.PromptTop, event.Reused = s.promptLogprobs, s.promptTop, s.reused
	s.deliver(event.Finish != "", event)
	return event.Finish == ""
}

// choose gives a token and its scores. It fetches the logits only if their shortlist will not do.
func (p *picker) choose(s *sequence, r *results, index int) (event Event, err error) {
	if r.Shortlists != nil {
		if event, chosen := p.chooseAmong(s, &r.Shortlists[index]); chosen {
			return event, nil
		}
	}
	logits, err := r.fetch(index, 1)
	if err != nil {
		return event, err
	}
	scored := logits
	if s.Logprobs && !s.Sampling.ScoresShaped {
		p.raw = append(p.raw[:0], logits...)
		scored = p.raw
	}
	if event.Token, err = s.sampler.Next(logits, &p.scratch); err == nil && s.Logprobs {
		total := sample.LogSumExp(scored)
		event.Logprob, event.Top = scored[event.Token]-total, sample.Top(scored, total, s.TopTokens)
	}
	return event, err
}

func (p *picker) chooseAmong(s *sequence, list *sample.Shortlist) (event Event, chosen bool) {
	if s.Logprobs {
		if event.Top, chosen = list.Top(s.TopTokens); !chosen {
			return event, false
		}
	}
	if event.Token, chosen = s.sampler.NextAmong(list, &p.scratch); chosen && s.Logprobs {
		event.Logprob = list.Logprob(event.Token)
	}
	return event, chosen
}

// sitOut has the rows read their last token again at the next step, so that
// the batch does not wait for one sequence's constraint. A state cannot go back, so its logits wait instead.
func (s *sequence) sitOut(r *results, first int) {
	if s.slots != nil {
		s.postpone(r, first)
	} else {
		s.cached--
	}
}

// advanceBeams takes a search one token on.
func (p *picker) advanceBeams(s *sequence, r *results, first int) {
	if !s.beams.Ready() {
		s.sitOut(r, first)
		return
	}
	logits, err := r.fetch(first, len(s.tables))
	if err != nil {
		s.fail(err)
		return
	}
	if len(s.tables) < s.width() { // The prompt's logits are every beam's, and each overwrites its own.
		logits = slices.Repeat(logits, s.width())
	}
	p.rows = slices.AppendSeq(p.rows[:0], slices.Chunk(logits, r.Vocabulary))
	parents, err := s.beams.Advance(p.rows, s.pastDeadline(), &p.scratch)
	switch {
	case err != nil:
		s.fail(err)
	case parents == nil:
		s.deliverResults()
	default:
		s.step.parents = parents
	}
}

func (s *sequence) deliverResults() {
	results := s.beams.Results()
	if len(results) < s.Results {
		s.fail(sample.ErrNoToken)
		return
	}
	var events []Event
	for i, result := range results[:max(s.Results, 1)] {
		for n, token := range result.Tokens {
			finish := s.finishOf(token, n+1, n+1 == len(result.Tokens))
			if result.Stopped && n+1 == len(result.Tokens) && finish != codecs.FinishEOS {
				finish = codecs.FinishStop
			}
			events = append(events, Event{Output: s.output + i, Token: token, Logprob: result.Logprobs[n], PromptLogprobs: s.promptLogprobs, Reused: s.reused, Finish: finish})
		}
	}
	s.deliver(true, events...)
}

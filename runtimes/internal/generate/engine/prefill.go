package engine

import (
	"slices"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
)

// scoredChunk bounds the rows of logits that scoring a prompt holds at once.
const scoredChunk = 64

// prefill reads prompts in turn, until the step has had its share.
func (b *batch) prefill() error {
	for budget := b.options.PrefillTokens; budget > 0; {
		if !b.prefilling {
			if admitted, err := b.admit(); !admitted || err != nil {
				return err
			}
		}
		r := b.running[len(b.running)-1]
		tokens := b.nextRead(r)
		if tokens > budget && budget < b.options.PrefillTokens {
			return nil
		}
		budget -= tokens
		if err := b.read(r, tokens); err != nil {
			r.fail(err)
			return nil
		}
		if r.cached == r.prefillEnd() {
			if err := b.startDecoding(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// nextRead is how many tokens the row's next run reads. A prompt is never cut
// short to fit in beside its neighbours.
func (b *batch) nextRead(r *row) int {
	switch {
	case r.scoresPrompt():
		return min(r.prefillEnd()-r.cached, b.options.PrefillTokens, scoredChunk)
	case r.Source == nil:
		return min(r.prefillEnd()-r.cached, b.options.PrefillTokens)
	case !r.encoded:
		return len(r.Source)
	default:
		return 1
	}
}

func (b *batch) read(r *row, tokens int) error {
	if tokens == 0 {
		return nil
	}
	b.counts.Executions++
	if r.Source != nil && !r.encoded {
		r.encoded = true
		return b.model.Encode(r.slot, r.Source)
	}
	scores := r.scoresPrompt()
	logits, err := b.model.Prefill(r.slot, r.cached, r.tokens[r.cached:][:tokens], scores)
	if err != nil {
		return err
	}
	if r.logits = logits; scores {
		position := r.cached
		for r.logits = range slices.Chunk(logits, len(logits)/tokens) {
			// A row that lost its slot reads again what it has scored already.
			if position == len(r.promptLogprobs) && r.scoresPrompt() {
				total := sample.LogSumExp(r.logits)
				r.promptLogprobs = append(r.promptLogprobs, r.logits[r.Prompt[position+1]]-total)
				r.promptTop = append(r.promptTop, sample.Top(r.logits, total, r.TopTokens))
			}
			position++
		}
	}
	r.cached += tokens
	return nil
}

// startDecoding picks the first token, if the prompt's last gave logits, or
// gives a search its other beams.
func (b *batch) startDecoding(r *row) error {
	b.prefilling = false
	if r.onlyScores() {
		r.stopped.Store(true)
		r.job.deliver(Event{Output: r.output, PromptLogprobs: r.promptLogprobs, PromptTop: r.promptTop, Finish: codecs.FinishLength})
	} else if r.cached == len(r.tokens) {
		b.pickers[0].pick(r)
	}
	b.prefixes.save(r.Owner, r.slot, r.Prompt[:min(r.cached, len(r.Prompt))])
	for len(r.rows) < r.width() {
		beam := &row{sequence: r.sequence, slot: len(b.running), tokens: slices.Clone(r.tokens), cached: r.cached}
		r.rows, b.running = append(r.rows, beam), append(b.running, beam)
		if err := b.model.Copy(beam.slot, r.slot, 0, r.cached); err != nil {
			return err
		}
	}
	return nil
}

// admit gives a slot to the sequence whose turn it is, if there is room for all its beams.
func (b *batch) admit() (bool, error) {
	s := b.waiting.first()
	if s == nil {
		return false, nil
	}
	need := s.addTo(b.need())
	if need.Slots > b.options.MaxSequences {
		return false, nil
	}
	comingSlots := -s.width()
	for _, later := range b.waiting.some(b.options.MaxSequences) {
		comingSlots += later.width()
	}
	if fits, err := b.fit(need, max(comingSlots, 0)); !fits {
		if err != nil {
			s.fail(err)
		}
		return false, err
	}
	if s.leader == nil {
		b.counts.Queue.Count++
		b.counts.Queue.Total += time.Since(s.since)
		s.since = time.Now()
		s.start()
	}
	s.leader.slot = len(b.running)
	b.waiting.take(s)
	b.running, b.prefilling = append(b.running, s.leader), true
	return true, b.reuse(s.leader)
}

// refuseHopeless fails the first waiting sequence if models that loaded later
// have taken its memory. It would wait for ever, and so would all behind it.
func (b *batch) refuseHopeless() bool {
	s := b.waiting.first()
	needed, left := b.cache.bytes(b.options.rounded(s.addTo(CacheSize{}))), b.options.Budget.Ceiling()
	if needed > left {
		s.fail(&NoRoomError{Needed: needed, Left: left})
	}
	return needed > left
}

// reuse skips what an earlier prompt shares with this one. The last token is
// always read, for its logits.
func (b *batch) reuse(r *row) (err error) {
	if b.prefixes.saver != nil && !r.scoresPrompt() {
		r.cached, err = b.prefixes.restore(r.Owner, r.slot, r.tokens[:len(r.tokens)-1])
		b.counts.SoughtTokens += uint64(len(r.tokens))
		b.counts.ReusedTokens += uint64(r.cached)
	}
	return err
}

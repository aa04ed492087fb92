package engine

import (
	"slices"
	"time"

	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/generate/plan"
)

// mostPassers is how many jobs are searched for a short prompt. The newest are near the front.
const mostPassers = 32

// admit lets waiting sequences join, until the step has its fill of prompts, rows or blocks.
func (b *batch) admit() error {
	for encoded := 0; len(b.running) < b.options.MaxSequences; {
		running, candidates := b.describeRunning(), 1
		if plan.IsFull(running, encoded, b.limits) {
			candidates = mostPassers
		}
		heads := b.waiting.heads(candidates)
		if len(heads) == 0 {
			break
		}
		waiting := make([]plan.Sequence, len(heads))
		for i, s := range heads {
			waiting[i] = b.describeWaiting(s)
		}
		chosen := plan.Admit(running, waiting, b.spare(), encoded, b.limits)
		if chosen < 0 {
			break
		}
		s := heads[chosen]
		if fits, err := b.findRoom(waiting[chosen].Missing, s.width()); err != nil {
			s.fail(err)
			return err
		} else if !fits {
			break
		}
		b.waiting.take(s, chosen > 0)
		if err := b.join(s); err != nil {
			return err
		}
		encoded += b.encode(s)
	}
	return nil
}

func (b *batch) describeWaiting(s *sequence) plan.Sequence {
	length := max(len(s.tokens), len(s.Prompt))
	reused, held := b.cache.Match(b.reusable(s))
	if b.states != nil { // Making room may cost it the snapshot, and then it needs every block.
		_, reused = b.lastSnapshot(s)
		held = 0
	}
	return plan.Sequence{Rows: s.width(), Unread: len(s.Source) + length - reused, Missing: b.leastBlocks(s) - held}
}

// leastBlocks is what a waiting sequence needs to get further than it has been.
func (b *batch) leastBlocks(s *sequence) int {
	// Beams part ways at their first token.
	return max(s.outgrew, b.options.blocksFor(&s.Request, len(s.Prompt)+min(s.width()-1, 1)))
}

// join gives a sequence blocks for its whole prompt.
func (b *batch) join(s *sequence) error {
	if s.tokens == nil {
		s.job.endWait()
		b.counts.Queue.Count++
		b.counts.Queue.Total += time.Since(s.since)
		s.since = time.Now()
		s.start()
	}
	s.tables, s.states = make([]kv.Table, 1), make([]any, 1)
	b.running = append(b.running, s)
	if b.sharesPrefixes(s) {
		b.counts.SoughtTokens += uint64(len(s.tokens))
	}
	if err := b.giveSlots(s); err != nil {
		return err
	}
	if err := b.skipKnown(s); err != nil {
		return err
	}
	b.cache.Extend(&s.tables[0], s.cached, len(s.tokens), nil)
	return nil
}

// encode reads an encoder-decoder's source, unless another sequence of the job
// has done so, and returns how many tokens that took.
func (b *batch) encode(s *sequence) int {
	if s.Source == nil {
		return 0
	}
	twin := slices.IndexFunc(b.running, func(other *sequence) bool {
		return other == s || other.job == s.job && slices.Equal(other.Source, s.Source) && slices.Equal(other.Features, s.Features)
	})
	if b.running[twin] != s && !b.options.Unpaged {
		s.source = b.cache.Fork(b.running[twin].source)
		return 0
	}
	b.cache.Extend(&s.source, 0, len(s.Source), nil)
	row := Row{Source: s.Source, SourceBlocks: s.source.Blocks, Features: s.Features}
	b.counts.Executions++
	if err := b.model.Encode(&row); err != nil {
		s.fail(err)
	}
	s.states[0] = row.State
	return len(s.Source)
}

// refuseHopeless fails the first waiting sequence if models that loaded later
// have taken its memory. It would wait for ever, and so would all behind it.
func (b *batch) refuseHopeless() bool {
	s := b.waiting.heads(1)[0]
	needed, left := b.cache.bytes(b.leastBlocks(s)), b.options.Budget.Ceiling()
	if needed > left {
		s.fail(&NoRoomError{Needed: needed, Left: left})
	}
	return needed > left
}

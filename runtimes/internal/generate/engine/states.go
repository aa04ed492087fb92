package engine

import (
	"math"
	"slices"
	"time"

	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
)

// A recurrent model's states are a second cache, whose blocks are slots of one state. Beams
// share a slot until they write to it, as they do a block. A state only goes forward, so such
// a model has no drafts, and never reads a token twice without starting over.

// stateOptions are those of that cache. A slot costs whole blocks, so that a plan counts one thing.
func (o *Options) stateOptions() Options {
	options := Options{BlockSize: 1, TokenBytes: int64(o.stateBlocks()) * o.blockBytes(), PrefixTokens: o.snapshots(), Budget: o.Budget}
	if o.SteadyTokens > 0 {
		options.SteadyTokens = min(o.MaxSequences, max(o.MaxTokens/8/o.StateTokens(), 1))
	}
	return options
}

func (b *batch) slotTables() (all []*kv.Table) {
	for _, s := range b.running {
		for i := range s.slots {
			all = append(all, &s.slots[i])
		}
	}
	return all
}

// stateSlot is 0 unless the model is recurrent.
func (s *sequence) stateSlot(row int) int32 {
	if s.slots == nil {
		return 0
	}
	return s.slots[row].Blocks[0]
}

// missingSlots counts the beams that still share one.
func (b *batch) missingSlots(s *sequence) int {
	if s.slots == nil {
		return 0
	}
	return b.states.Missing(s.slots, 0, 1)
}

// giveSlots makes each row's slot its own. There must be room.
func (b *batch) giveSlots(sequences ...*sequence) error {
	if b.states == nil {
		return nil
	}
	b.copies = b.copies[:0]
	for _, s := range sequences {
		if s.slots == nil {
			s.slots = make([]kv.Table, 1)
		}
		for i := range s.slots {
			b.copies = b.states.Extend(&s.slots[i], 0, 1, b.copies)
		}
	}
	return b.states.copy(b.copies)
}

// branchSlots gives each of a search's new beams the slot of its parent.
func (b *batch) branchSlots(s *sequence) {
	if s.slots == nil {
		return
	}
	var slots []kv.Table
	for _, parent := range s.step.parents {
		slots = append(slots, b.states.Fork(s.slots[min(parent, len(s.slots)-1)]))
	}
	b.releaseSlots(s)
	s.slots = slots
}

func (b *batch) releaseSlots(s *sequence) {
	for i := range s.slots {
		b.states.Release(&s.slots[i])
	}
	s.slots = nil
}

// spare is how many more blocks' worth of memory the sequences could get.
func (b *batch) spare() int {
	if b.states == nil {
		return b.cache.spare()
	}
	return b.cache.spare() + (b.states.Free()+b.states.Kept())*b.options.stateBlocks()
}

// findRoom reports whether the sequences may take so many more blocks' worth of memory, the slots' included.
func (b *batch) findRoom(missing, slots int) (bool, error) {
	if b.states == nil {
		return b.cache.makeRoom(missing)
	}
	blocks := missing - slots*b.options.stateBlocks()
	fits, err := b.cache.makeRoom(blocks)
	if fits && err == nil {
		fits, err = b.states.makeRoom(slots)
	}
	if fits || err != nil || missing > b.spare() {
		return fits, err
	}
	// One cache has to spare what the other lacks.
	more := map[*cache]int{b.cache: blocks, b.states: slots}
	for _, c := range b.caches {
		if exact := c.Held() + more[c]; exact < c.Capacity() {
			c.Forget()
			if err := c.resize(exact); err != nil {
				return false, err
			}
		}
	}
	for _, c := range b.caches {
		if fits, err := c.makeRoom(more[c]); !fits || err != nil {
			return false, err
		}
	}
	return true, nil
}

// startOver follows a failed run of several sequences, which has spoiled their states. They read
// their tokens again, each in runs of its own up to where it was, so that only those to blame fail.
func (b *batch) startOver(failed []*sequence) {
	for _, s := range slices.Backward(failed) {
		if s.aloneUntil == 0 {
			s.aloneUntil = s.cached + s.step.reads
		} else { // Or it might start over for every token.
			s.aloneUntil = math.MaxInt
		}
		b.preempt(s)
	}
}

// postpone keeps a step's logits for a sequence that cannot pick yet.
func (s *sequence) postpone(r *results, first int) {
	logits, err := r.fetch(first, len(s.tables))
	if err != nil {
		s.fail(err)
	}
	s.postponed = slices.Clone(logits)
}

// constraintPoll leaves the cores to the constraints that every sequence is waiting for.
const constraintPoll = time.Millisecond

func (b *batch) onlyPostponed() bool {
	return len(b.running) > 0 && !slices.ContainsFunc(b.running, func(s *sequence) bool { return s.postponed == nil })
}

// pickPostponed gives those sequences another try.
func (b *batch) pickPostponed() error {
	for _, s := range b.running {
		if s.postponed == nil || s.gone() {
			continue
		}
		r := results{Outcome: Outcome{Vocabulary: len(s.postponed) / len(s.tables)}, logits: s.postponed}
		s.postponed, s.step = nil, turn{}
		if b.pickers[0].advance(s, &r); s.step.parents != nil {
			b.branch(s)
		}
	}
	return nil
}

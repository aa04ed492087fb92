package engine

import (
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/generate/plan"
)

// advance reads each running sequence's share of the step, all in one run.
func (b *batch) advance() error {
	running := b.describeRunning()
	b.markFollowers(running)
	b.offerDrafts(running)
	var alone []*sequence
	stepping := make([]*sequence, 0, len(running))
	for i, tokens := range plan.Share(running, b.limits) {
		s := b.running[i]
		if tokens == 0 || s.postponed != nil {
			continue
		}
		if s.step.pause > 0 {
			tokens = min(tokens, s.step.pause-s.cached)
		}
		s.step.reads = min(tokens, running[i].Unread)
		if err := b.placeDrafts(s, tokens-s.step.reads); err != nil {
			return err
		}
		if s.cached < s.aloneUntil {
			alone = append(alone, s)
		} else {
			stepping = append(stepping, s)
		}
	}
	b.runEach(alone)
	if len(stepping) > 0 {
		b.run(stepping)
	}
	return nil
}

func (b *batch) run(stepping []*sequence) {
	b.rows = b.rows[:0]
	for _, s := range stepping {
		b.rows = s.appendRows(b.rows, b.isLong(s))
	}
	b.runRows(stepping)
}

// runRows runs b.rows, which are those of the sequences.
func (b *batch) runRows(stepping []*sequence) {
	defer clear(b.rows) // They would keep finished sequences' memory alive.
	b.counts.Executions++
	switch err := b.compute(stepping); {
	case err == nil:
		b.apply(stepping, b.rows)
	case len(stepping) == 1:
		stepping[0].fail(err)
	case b.states != nil:
		b.startOver(stepping)
	default:
		b.runEach(stepping)
	}
}

// runEach runs each sequence alone, so that only those that are to blame fail.
func (b *batch) runEach(stepping []*sequence) {
	for i := range stepping {
		b.run(stepping[i : i+1])
	}
}

func (s *sequence) appendRows(rows []Row, long bool) []Row {
	for i, table := range s.tables {
		rows = append(rows, Row{
			// Only a row that has read all its tokens has drafts, so these overwrite none.
			Tokens: append(s.unread(i)[:s.step.reads], s.step.drafts...),
			Past:   s.cached, Blocks: table.Blocks, Wanted: s.wanted(), Long: long, Adapter: s.Adapter,
			Source: s.Source, SourceBlocks: s.source.Blocks, State: s.states[i], StateSlot: s.stateSlot(i),
		})
	}
	return rows
}

func (b *batch) compute(stepping []*sequence) (err error) {
	r := &b.results
	if r.device, _ = b.model.(Accelerator); r.device != nil {
		r.Outcome, err = r.device.RunBeside(b.rows, func() { b.planAhead(stepping) })
		return err
	}
	wanted := 0
	for _, row := range b.rows {
		wanted += row.Wanted
	}
	r.logits, err = b.model.Run(b.rows)
	r.Vocabulary = len(r.logits) / max(wanted, 1)
	return err
}

func (b *batch) apply(stepping []*sequence, rows []Row) {
	wanted, decoding, work := 0, 0, 0
	for _, s := range stepping {
		for i := range s.states {
			s.states[i], rows = rows[0].State, rows[1:]
		}
		s.step.first = wanted
		wanted, work = wanted+len(s.tables)*s.wanted(), work+b.results.cost(s)
		if s.step.reads == 1 {
			decoding += len(s.tables)
		}
	}
	b.counts.Steps += uint64(min(decoding, 1))
	b.counts.StepRows += uint64(decoding)
	if b.results.Replayed {
		b.counts.Replays++
	}

	b.pickTogether(stepping, work)
	b.results.logits = nil // The model may free them.
	for _, s := range stepping {
		b.countDrafts(s)
		if b.publish(s); s.step.parents != nil {
			b.branch(s)
		}
		b.lengthen(s)
	}
}

// branch gives each of a search's new beams the blocks of its parent.
func (b *batch) branch(s *sequence) {
	b.branchSlots(s)
	tables, states := make([]kv.Table, s.width()), make([]any, s.width())
	for beam, parent := range s.step.parents {
		parent = min(parent, len(s.tables)-1) // One row has read the prompt for all.
		if states[beam] = s.states[parent]; !b.options.Unpaged {
			tables[beam] = b.cache.Fork(s.tables[parent])
		}
	}
	for i := range s.tables {
		b.cache.Release(&s.tables[i])
	}
	s.tables, s.states, s.step.parents = tables, states, nil
}

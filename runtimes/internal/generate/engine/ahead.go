package engine

// planAhead runs while an accelerator does. If every sequence is about to pick one token,
// it writes the next step's rows and gives them their blocks, so that only the tokens are missing.
// It must not call the model, and so takes only blocks that are free.
func (b *batch) planAhead(stepping []*sequence) {
	b.ahead = b.ahead[:0]
	if len(stepping) < len(b.running) {
		return
	}
	missing := 0
	for _, s := range stepping {
		next := len(s.tokens) + 1
		if s.beams != nil || s.scoresPrompt() || len(s.step.drafts) > 0 ||
			s.cached+s.step.reads < len(s.tokens) || next >= len(s.Prompt)+s.Sampling.MaxNewTokens {
			return
		}
		missing += b.cache.Missing(s.tables, next-1, next)
	}
	if missing > b.cache.Free() {
		return
	}
	for _, s := range stepping {
		past := len(s.tokens)
		b.cache.Extend(&s.tables[0], past, past+1, nil)
		b.ahead = append(b.ahead, Row{Past: past, Blocks: s.tables[0].Blocks, Wanted: 1, Adapter: s.Adapter, Source: s.Source, SourceBlocks: s.source.Blocks})
	}
}

// takePlan fills the tokens in, and reports whether the plan still holds: nobody has
// left, could join, has sat out or has a draft. It is good for one step at most.
func (b *batch) takePlan() bool {
	b.rows, b.ahead = b.ahead, b.rows[:0]
	holds := len(b.rows) > 0 && len(b.rows) == len(b.running) && (b.waiting.len() == 0 || len(b.running) >= b.options.MaxSequences)
	for i := 0; holds && i < len(b.rows); i++ {
		s := b.running[i]
		b.draft(s)
		holds = !s.gone() && s.postponed == nil && s.cached == b.rows[i].Past && len(s.step.drafts) == 0
		s.step.reads, s.step.accepted, b.rows[i].Tokens = 1, 0, s.tokens[s.cached:]
		b.rows[i].StateSlot = s.stateSlot(0) // It may have moved since.
	}
	if !holds {
		clear(b.rows) // They would keep finished sequences' memory alive.
	}
	return holds
}

func (b *batch) runPlan() error {
	b.runRows(b.running)
	return nil
}

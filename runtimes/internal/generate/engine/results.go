package engine

// results are what a run gave for each wanted token, in order.
type results struct {
	Outcome
	// Either the host has the logits, or a device has.
	logits []float32
	device Accelerator
}

func (r *results) fetch(first, count int) ([]float32, error) {
	if r.device != nil {
		return r.device.Logits(first, count)
	}
	return r.logits[first*r.Vocabulary:][:count*r.Vocabulary], nil
}

// cost is roughly how many logits' worth of work a sequence's picks are.
func (r *results) cost(s *sequence) int {
	const shortlistCost = 1 << 12
	if s.wanted() > 0 && len(r.Shortlists) > 0 && s.sampler != nil && !s.scoresPrompt() && s.sampler.Narrows(len(r.Shortlists[0].Tokens)) {
		return s.wanted() * shortlistCost
	}
	return len(s.tables) * s.wanted() * r.Vocabulary
}

package engine

import (
	"fmt"
	"slices"
	"time"
)

// batch is the state of the engine's goroutine.
type batch struct {
	model   Model
	options Options
	cache   cache
	picker  picker
	stats   Stats

	waiting []*sequence
	// running is indexed by slot, and has no gaps, so that one run covers all
	// that decode. Only its last sequence may still be reading its prompt.
	running    []*sequence
	prefilling bool

	cached []int
	tokens []int32
}

func newBatch(model Model, options Options) *batch {
	return &batch{model: model, options: options, cache: cache{model: model, options: options}}
}

// step gives each running sequence one token, and then reads a bounded amount
// of prompt. It reports whether there was anything that it could do.
func (b *batch) step() (worked bool) {
	defer func() {
		if cause := recover(); cause != nil {
			b.failRunning(fmt.Errorf("generation failed: %v", cause))
			worked = true
		}
	}()
	b.waiting = slices.DeleteFunc(b.waiting, (*sequence).gone)
	runs := b.stats.Runs
	for _, phase := range []func() error{b.sweep, b.makeRoom, b.decode, b.sweep, b.prefill, b.sweep} {
		if err := phase(); err != nil {
			b.failRunning(err)
			return true
		}
	}
	return b.stats.Runs > runs
}

func (b *batch) decoding() []*sequence {
	if b.prefilling {
		return b.running[:len(b.running)-1]
	}
	return b.running
}

// sweep frees the slots of sequences that have ended.
func (b *batch) sweep() error {
	for slot := len(b.running) - 1; slot >= 0; slot-- {
		if s := b.running[slot]; s.gone() {
			b.stats.Finished++
			b.stats.ComputeTime += time.Since(s.since)
			if err := b.vacate(slot); err != nil {
				return err
			}
		}
	}
	return nil
}

// vacate closes the gap with the last decoding sequence, and the gap that this
// leaves with the one reading its prompt.
func (b *batch) vacate(slot int) error {
	last, lastDecoding := len(b.running)-1, len(b.decoding())-1
	b.prefilling = b.prefilling && slot != last
	for _, from := range []int{lastDecoding, last} {
		if from > slot {
			if err := b.model.Copy(slot, from, b.running[from].cached); err != nil {
				return err
			}
			b.running[slot], slot = b.running[from], from
		}
	}
	b.running = slices.Delete(b.running, last, last+1)
	return nil
}

// makeRoom grows the cache for the coming tokens. When memory is short, the
// newest sequences go back to the queue, and later read their tokens again.
func (b *batch) makeRoom() error {
	for len(b.running) > 0 {
		if fits, err := b.cache.fit(b.need(), b.live()); fits || err != nil {
			return err
		}
		newest := slices.MaxFunc(b.running, func(x, y *sequence) int { return x.since.Compare(y.since) })
		if err := b.vacate(slices.Index(b.running, newest)); err != nil {
			return err
		}
		newest.cached = 0
		b.waiting = slices.Insert(b.waiting, 0, newest)
		b.stats.Preemptions++
	}
	return nil
}

func (b *batch) need() CacheSize {
	need := CacheSize{Slots: len(b.running)}
	for _, s := range b.running {
		need.Tokens = max(need.Tokens, s.length())
	}
	return need
}

// live lists the cached tokens of each slot, in a buffer that it reuses.
func (b *batch) live() []int {
	b.cached = b.cached[:0]
	for _, s := range b.running {
		b.cached = append(b.cached, s.cached)
	}
	return b.cached
}

func (b *batch) decode() error {
	rows := b.decoding()
	if len(rows) == 0 {
		return nil
	}
	b.tokens = b.tokens[:0]
	for _, s := range rows {
		b.tokens = append(b.tokens, s.tokens[s.cached])
	}
	b.stats.Runs++
	logits, err := b.model.Decode(b.live()[:len(rows)], b.tokens)
	if err != nil {
		fail(rows, err)
		return nil
	}
	vocabulary := len(logits) / len(rows)
	for row, s := range rows {
		s.cached++
		b.picker.pick(s, logits[row*vocabulary:][:vocabulary])
	}
	return nil
}

// prefill reads prompts in order of arrival. A prompt is always cut at the same
// places, so that its arithmetic does not depend on its neighbours.
func (b *batch) prefill() error {
	for budget := b.options.PrefillTokens; ; {
		if !b.prefilling {
			if admitted, err := b.admit(); !admitted {
				return err
			}
		}
		slot := len(b.running) - 1
		s := b.running[slot]
		chunk := s.tokens[s.cached:min(s.cached+b.options.PrefillTokens, len(s.tokens))]
		if budget -= len(chunk); budget < 0 {
			return nil
		}
		b.stats.Runs++
		logits, err := b.model.Prefill(slot, s.cached, chunk)
		if err != nil {
			s.job.end(err)
			return nil
		}
		if s.cached += len(chunk); s.cached == len(s.tokens) {
			b.prefilling = false
			b.picker.pick(s, logits)
		}
	}
}

// admit gives the first waiting sequence a slot, if there is room.
func (b *batch) admit() (bool, error) {
	if len(b.waiting) == 0 || len(b.running) == b.options.MaxSequences {
		return false, nil
	}
	s := b.waiting[0]
	need := b.need()
	need.Slots++
	need.Tokens = max(need.Tokens, s.length())
	if fits, err := b.cache.fit(need, b.live()); !fits {
		if err != nil {
			s.job.end(err)
		}
		return false, err
	}
	b.waiting[0], b.waiting = nil, b.waiting[1:]
	b.running, b.prefilling = append(b.running, s), true
	if s.sampler == nil {
		b.stats.Admitted++
		b.stats.QueueTime += time.Since(s.since)
		s.since = time.Now()
		s.start()
	}
	return true, nil
}

// failRunning is for faults after which no slot can be trusted.
func (b *batch) failRunning(err error) {
	fail(b.running, err)
	b.running, b.prefilling = nil, false
}

func fail(sequences []*sequence, err error) {
	for _, s := range sequences {
		// One that has finished leaves its job to its siblings.
		if !s.stopped.Load() {
			s.job.end(err)
		}
	}
}

func (b *batch) close() {
	b.failRunning(ErrClosed)
	fail(b.waiting, ErrClosed)
	b.waiting = nil
	b.cache.release()
}

func (b *batch) snapshot() Stats {
	stats := b.stats
	stats.Running, stats.CacheBytes = len(b.running), b.cache.bytes(b.cache.size)
	for _, s := range b.running {
		stats.CacheBytesUsed += int64(s.cached) * b.options.TokenBytes
	}
	return stats
}

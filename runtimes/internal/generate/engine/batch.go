package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/turns"
)

// batch is the state of the engine's goroutine.
type batch struct {
	model           Model
	options         Options
	cache           cache
	prefixes        prefixes
	pickers         []picker
	logitsPerPicker int
	counts          runtimes.Counts

	waiting *queue
	// running is indexed by slot, and has no gaps, so that one run covers all
	// that decode. Only its last row may still be reading its prompt.
	running    []*row
	prefilling bool

	cached []int
	tokens []int32
}

func newBatch(model Model, options Options) *batch {
	b := &batch{model: model, options: options, cache: cache{model: model, options: options}, prefixes: prefixes{options: options}}
	b.waiting = &queue{jobs: turns.NewQueue[*Job](options.MaxQueue)}
	b.pickers, b.logitsPerPicker = make([]picker, max(options.Threads, 1)), logitsWorthAThread
	if options.MaxSource == 0 { // A decoder's tokens would mean nothing under another source.
		b.prefixes.saver, _ = model.(PrefixSaver)
	}
	return b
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
	b.waiting.dropGone()
	runs := b.counts.Executions
	for _, phase := range []func() error{b.sweep, b.makeRoom, b.decode, b.sweep, b.prefill, b.sweep} {
		if err := phase(); err != nil {
			b.failRunning(err)
			return true
		}
	}
	return b.counts.Executions > runs || len(b.running) > 0
}

func (b *batch) decoding() []*row {
	if b.prefilling {
		return b.running[:len(b.running)-1]
	}
	return b.running
}

// sweep frees the slots of sequences that have ended.
func (b *batch) sweep() error {
	for slot, r := range slices.Backward(b.running) {
		if r.gone() {
			if r == r.leader {
				b.counts.Rows++
				b.counts.Compute.Count++
				b.counts.Compute.Total += time.Since(r.since)
			}
			if err := b.vacate(slot); err != nil {
				return err
			}
		}
	}
	return nil
}

// vacate closes the gap with the last decoding row, and the gap that this
// leaves with the one reading its prompt.
func (b *batch) vacate(slot int) error {
	last, lastDecoding := len(b.running)-1, len(b.decoding())-1
	b.prefilling = b.prefilling && slot != last
	for _, from := range []int{lastDecoding, last} {
		if from > slot {
			if err := b.model.Copy(slot, from, 0, b.running[from].cached); err != nil {
				return err
			}
			b.running[from].slot = slot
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
		if fits, err := b.fit(b.need(), 0); fits || err != nil {
			return err
		}
		newest := slices.MaxFunc(b.running, func(x, y *row) int { return x.since.Compare(y.since) }).sequence
		for _, r := range newest.rows {
			if err := b.vacate(r.slot); err != nil {
				return err
			}
		}
		newest.rewind()
		b.waiting.putBack(newest)
		b.counts.Preemptions++
	}
	return nil
}

// fit gives up earlier prompts before it makes anyone wait.
func (b *batch) fit(need CacheSize, comingSlots int) (bool, error) {
	for {
		if fits, err := b.cache.fit(need, comingSlots, b.live()); fits || err != nil || !b.prefixes.dropOldest() {
			return fits, err
		}
	}
}

func (b *batch) need() (need CacheSize) {
	for _, r := range b.running {
		if r == r.leader {
			need = r.addTo(need)
		}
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
	b.counts.Executions++
	b.counts.Steps++
	b.counts.StepRows += uint64(len(rows))
	logits, err := b.model.Decode(b.live()[:len(rows)], b.tokens)
	if err != nil {
		fail(rows, err)
		return nil
	}
	vocabulary := len(logits) / len(rows)
	for slot, r := range rows {
		r.cached++
		r.logits = logits[slot*vocabulary:][:vocabulary]
	}
	b.pickTogether(rows, len(logits))
	for _, r := range rows {
		if r == r.leader && r.parents != nil {
			if err := r.reorder(b.model); err != nil {
				return err
			}
		}
	}
	return nil
}

// failRunning is for faults after which no slot can be trusted.
func (b *batch) failRunning(err error) {
	fail(b.running, err)
	b.running, b.prefilling = nil, false
}

func fail(rows []*row, err error) {
	for _, r := range rows {
		r.fail(err)
	}
}

func (b *batch) close() {
	b.failRunning(ErrClosed)
	for _, s := range b.waiting.some(b.waiting.len()) {
		s.fail(ErrClosed)
	}
	b.waiting.dropGone()
	b.cache.release()
	b.prefixes.clear()
}

func (b *batch) snapshot() runtimes.Counts {
	counts := b.counts
	counts.Waiting = b.waiting.len()
	counts.Cache.PrefixBytes = b.prefixes.bytes(b.prefixes.tokens)
	counts.Running, counts.Cache.Bytes = len(b.running), b.cache.bytes(b.cache.size)
	return counts
}

package engine

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/generate/plan"
	"github.com/ortserve/ortserve/runtimes/internal/turns"
)

// scoredChunk bounds the rows of logits that scoring prompts holds at once.
const scoredChunk = 64

// batch is the state of the engine's goroutine.
type batch struct {
	model   Model
	options Options
	limits  plan.Limits
	// states is nil unless the model is recurrent.
	cache, states   *cache
	caches          caches
	pickers         []picker
	logitsPerPicker int
	counts          runtimes.Counts

	waiting *queue
	// running goes from the oldest.
	running []*sequence

	// These are buffers that every step reuses.
	planned []plan.Sequence
	// ahead are the rows of the next step, if it has been planned during the last.
	rows, ahead []Row
	results     results
	copies      []kv.Copy
}

func newBatch(model Model, options Options) *batch {
	if options.Unpaged || options.StateBytes > 0 {
		options.DraftTokens = 0
	}
	b := &batch{
		model: model, options: options,
		limits: plan.Limits{
			Rows: options.MaxSequences, Prompt: options.PrefillTokens, Scored: scoredChunk, Drafts: options.DraftTokens, Whole: options.Unpaged,
		},
		pickers: make([]picker, max(options.Threads, 1)), logitsPerPicker: logitsWorthAThread,
		waiting: &queue{jobs: turns.NewQueue[*Job](options.MaxQueue)},
	}
	b.cache = newCache(model, options, b.tables)
	if b.caches = (caches{b.cache}); options.StateBytes > 0 {
		b.states = newCache(model.(Recurrent).States(), options.stateOptions(), b.slotTables)
		b.caches = append(b.caches, b.states)
	}
	return b
}

// step plans one run of the model, runs it and picks the tokens. It reports
// whether there was anything that it could do.
func (b *batch) step() bool {
	b.waiting.dropGone()
	runs := b.counts.Executions
	if b.takePlan() {
		b.guard(b.runPlan, b.startSequels, b.sweep, b.caches.trim)
		return true
	}
	intact := b.guard(b.pickPostponed, b.sweep, b.catchUp, b.makeRoom, b.admit, b.sweep, b.advance, b.startSequels, b.sweep, b.takeSnapshots, b.caches.trim)
	return !intact || b.counts.Executions > runs || len(b.running) > 0
}

// guard stops at a fault, after which no block can be trusted, and reports whether there was none.
func (b *batch) guard(phases ...func() error) (intact bool) {
	defer func() {
		if cause := recover(); cause != nil {
			b.failRunning(fmt.Errorf("generation failed: %v", cause))
		}
	}()
	for _, phase := range phases {
		if err := phase(); err != nil {
			b.failRunning(err)
			return false
		}
	}
	return true
}

// sweep frees the blocks of sequences that have ended.
func (b *batch) sweep() error {
	b.running = slices.DeleteFunc(b.running, func(s *sequence) bool {
		if !s.gone() {
			return false
		}
		b.counts.Rows++
		b.counts.Compute.Count++
		b.counts.Compute.Total += time.Since(s.since)
		b.release(s)
		return true
	})
	return nil
}

func (b *batch) release(s *sequence) {
	for i := range s.tables {
		b.cache.Release(&s.tables[i])
	}
	b.cache.Release(&s.source)
	b.releaseSlots(s)
	s.tables, s.states, s.postponed, s.cached, s.step = nil, nil, nil, 0, turn{}
}

// describeRunning is valid until it is next called.
func (b *batch) describeRunning() []plan.Sequence {
	b.planned = b.planned[:0]
	state := b.options.stateBlocks()
	for _, s := range b.running {
		b.planned = append(b.planned, plan.Sequence{
			Rows: s.width(), Unread: s.length() - s.cached, Scored: s.scoresPrompt(),
			Missing: b.cache.Missing(s.tables, s.cached, s.length()) + b.missingSlots(s)*state,
			Held:    len(s.source.Blocks) + len(s.tables)*(len(s.tables[0].Blocks)+state),
		})
	}
	return b.planned
}

// makeRoom gives every row a place for its next token. When memory is short, the
// newest sequences go back to the queue, and later read their tokens again.
func (b *batch) makeRoom() error {
	for {
		running, missing, slots := b.describeRunning(), 0, 0
		for i, s := range b.running {
			missing, slots = missing+running[i].Missing, slots+b.missingSlots(s)
		}
		if fits, err := b.findRoom(missing, slots); err != nil {
			return err
		} else if fits {
			break
		}
		// Blocks that others share stay held, so one round may not be enough.
		for kept := plan.Keep(running, b.spare()); len(b.running) > kept; {
			b.preempt(b.running[len(b.running)-1])
		}
	}
	if err := b.giveSlots(b.running...); err != nil {
		return err
	}
	b.copies = b.copies[:0]
	for _, s := range b.running {
		for i := range s.tables {
			b.copies = b.cache.Extend(&s.tables[i], s.cached, s.length(), b.copies)
		}
	}
	return b.cache.copy(b.copies)
}

func (b *batch) preempt(s *sequence) {
	place := slices.Index(b.running, s)
	b.running = slices.Delete(b.running, place, place+1)
	s.outgrew = max(s.outgrew, b.options.blocksFor(&s.Request, s.length()))
	// A search has delivered nothing yet, so it simply starts over.
	if b.release(s); s.beams != nil {
		s.start()
	}
	b.waiting.putBack(s)
	b.counts.Preemptions++
}

func (b *batch) failRunning(err error) {
	for _, s := range b.running {
		s.fail(err)
	}
	b.running = nil
	b.caches.reset()
}

func (b *batch) close() {
	b.failRunning(ErrClosed)
	for _, s := range b.waiting.heads(math.MaxInt) {
		s.job.end(ErrClosed)
	}
	b.waiting.dropGone()
}

func (b *batch) snapshot() runtimes.Counts {
	counts := b.counts
	counts.Waiting = b.waiting.len()
	for _, s := range b.running {
		counts.Running += len(s.tables)
		if s.Adapter != nil && !slices.Contains(counts.Adapters.Running, s.Adapter.Name) {
			counts.Adapters.Running = append(counts.Adapters.Running, s.Adapter.Name)
		}
	}
	counts.Cache.PrefixBytes = b.caches.bytes((*cache).Kept)
	counts.Cache.Bytes = b.caches.bytes((*cache).Capacity) - counts.Cache.PrefixBytes
	return counts
}

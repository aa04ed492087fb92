package decoder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
)

// rehearsal is a few short sequences in a cache of their own, on which a fast path is checked.
type rehearsal struct {
	*Fast
	rows   []engine.Row
	tokens int
	// rewinds take the states back to where the rows start, so that a step can run again.
	rewinds []kv.Copy
}

// rehearse has four rows read prompts of different lengths. Their steps have a draft, and so
// a bucket with padding. A recurrent model has a fifth row instead, and two slots for each.
// Past 512 keys, CUDA's attention splits a row among its processors.
func (f *Fast) rehearse(check func(*rehearsal) error) (err error) {
	const spare = 4
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer func() { err = errors.Join(err, f.Resize(0), f.states.Resize(0)) }()
	r, shape, lengths, blocks := &rehearsal{Fast: f}, f.cache.shape, []int{5, 2, 9, 520}, 0
	if shape.Gathers(f.cache.target) {
		lengths[3] = 40
	}
	if shape.State.Layers > 0 {
		lengths = append(lengths, 3)
	}
	take := func(tokens int) []int32 {
		count := kv.Blocks(tokens, f.cache.blockSize)
		blocks += count
		return appendCount(nil, blocks-count, count)
	}
	for i, length := range lengths {
		row := engine.Row{Tokens: r.draw(max(min(length, shape.Context-spare), 1)), Blocks: take(length + spare), Wanted: 1, StateSlot: int32(i)}
		if shape.SourceFrames > 0 {
			row.Source, row.SourceBlocks = r.draw(shape.SourceContext), take(shape.SourceContext)
			row.Features = slices.Repeat([]float32{float32(i) / 4}, shape.SourceFrames*shape.SourceBins)
		} else if f.source != nil {
			row.Source, row.SourceBlocks = r.draw(min(i+3, shape.SourceContext)), take(i+3)
		}
		r.rows = append(r.rows, row)
	}
	err = errors.Join(f.Resize(blocks), f.states.Resize(2*len(r.rows)))
	for i := 0; err == nil && f.source != nil && i < len(r.rows); i++ {
		err = f.Encode(&r.rows[i])
	}
	if err != nil {
		return err
	}
	return check(r)
}

// draw gives tokens that differ from call to call.
func (r *rehearsal) draw(count int) (tokens []int32) {
	for range count {
		r.tokens++
		tokens = append(tokens, int32(r.tokens*7919%r.cache.shape.Vocabulary))
	}
	return tokens
}

// advance has each row take one more token, and the first a draft too if it can.
func (r *rehearsal) advance() error {
	var saves []kv.Copy
	r.rewinds = nil
	for i := range r.rows {
		row, saved := &r.rows[i], int32(len(r.rows)+i)
		if row.Past, row.Tokens = row.Past+len(row.Tokens), r.draw(1); i == 0 && len(r.states.shapes) == 0 {
			row.Tokens = append(row.Tokens, r.draw(1)...)
		}
		row.Wanted = len(row.Tokens)
		saves, r.rewinds = append(saves, kv.Copy{To: saved, From: row.StateSlot}), append(r.rewinds, kv.Copy{To: row.StateSlot, From: saved})
	}
	return r.states.Copy(saves)
}

// run gives a copy of the logits, once it has checked their shortlists.
func (r *rehearsal) run(rows []engine.Row) (logits []float32, err error) {
	if err := r.states.Copy(r.rewinds); err != nil {
		return nil, err
	}
	outcome, err := r.RunBeside(rows, func() {})
	if err == nil {
		logits, err = r.Logits(0, countWanted(rows))
	}
	for i := 0; err == nil && i < len(outcome.Shortlists); i++ {
		err = compareShortlist(outcome.Shortlists[i], logits[i*outcome.Vocabulary:][:outcome.Vocabulary])
	}
	return slices.Clone(logits), err
}

// runPlainly neither pads nor replays.
func (r *rehearsal) runPlainly(rows []engine.Row) ([]float32, error) {
	replays := r.replays
	r.replays = nil
	defer func() { r.replays = replays }()
	return r.run(rows)
}

// checkShortlists tries few rows and many, since the provider chooses kernels by their number.
func (f *Fast) checkShortlists() error {
	const crowd = 160
	return f.rehearse(func(r *rehearsal) error {
		_, err := r.runPlainly(r.rows)
		err = errors.Join(err, r.advance())
		for _, count := range []int{1, crowd} {
			if err == nil {
				_, err = r.runPlainly(slices.Repeat(r.rows[1:2], count))
			}
		}
		return err
	})
}

func compareShortlist(list sample.Shortlist, logits []float32) error {
	total, best := sample.LogSumExp(logits), sample.Top(logits, 0, len(list.Tokens))
	if !(math.Abs(float64(list.Total-total)) <= 1e-3) {
		return fmt.Errorf("the device sums a row's probabilities to exp(%g), and the host to exp(%g)", list.Total, total)
	}
	for rank, want := range best {
		token, logit := list.Tokens[rank], list.Logits[rank]
		if token < 0 || int(token) >= len(logits) || slices.Index(list.Tokens, token) < rank || logits[token] != logit || logit != want.Logprob {
			return fmt.Errorf("the device ranks token %d with logit %g at place %d, where the host finds logit %g", token, logit, rank+1, want.Logprob)
		}
	}
	return nil
}

// checkReplays captures one step and replays the next, after another run has used the provider's
// memory. Launching each kernel of that step must give the same logits, with padding and without.
func (f *Fast) checkReplays(ctx context.Context) error {
	// The first has the same kernels, and the second may round otherwise.
	const paddedShare, plainShare = 0.02, 0.3
	return f.rehearse(func(r *rehearsal) error {
		prompts := slices.Clone(r.rows)
		_, err := r.run(prompts)
		if err = cmp.Or(err, r.advance()); err != nil {
			return err
		}
		captured, err := r.capture(ctx)
		if err == nil {
			_, err = r.run(prompts)
		}
		if err = cmp.Or(err, r.advance()); err != nil {
			return err
		}
		replayed, err := r.run(r.rows)
		if err = errors.Join(err, r.replays.failure); err != nil {
			return err
		}
		r.replays.forget()
		padded, paddedErr := r.run(r.rows)
		plain, plainErr := r.runPlainly(r.rows)
		if err := cmp.Or(paddedErr, plainErr); err != nil {
			return err
		}
		width := r.cache.shape.Vocabulary
		return cmp.Or(compareReplay(replayed, padded, captured, width, paddedShare), compareReplay(replayed, plain, captured, width, plainShare))
	})
}

// capture waits for other models, ever more insistently, since their runs might never leave a gap.
func (r *rehearsal) capture(ctx context.Context) ([]float32, error) {
	const mostOvertime = 2 * time.Second
	if _, fits := r.bucketed(r.rows); !fits {
		return nil, errors.New("even a small step is too large for one run")
	}
	defer func() { r.replays.overtime = 0 }()
	for ; ; r.replays.overtime = min(r.replays.overtime+capturePatience, mostOvertime) {
		time.Sleep(time.Until(r.replays.notBefore))
		logits, err := r.run(r.rows)
		if err = errors.Join(err, r.replays.failure, ctx.Err()); err != nil || len(r.replays.byBucket) > 0 {
			return logits, err
		}
	}
}

// compareReplay needs no scale of its own. Each row may differ by a share of what stale inputs would make of the step.
func compareReplay(replayed, launched, stale []float32, width int, share float64) error {
	apart := distance(stale, launched)
	for start := 0; start < len(replayed); start += width {
		if off := distance(replayed[start:][:width], launched[start:][:width]); !(off <= share*apart) {
			return fmt.Errorf("a replayed row's logits are %.3g from those of the same step launched anew, where another step's are %.3g", off, apart)
		}
	}
	return nil
}

// distance is the root of the mean square.
func distance(a, b []float32) float64 {
	sum := 0.0
	for i := range a {
		if a[i] != b[i] { // Equal infinities are not apart.
			sum += math.Pow(float64(a[i]-b[i]), 2)
		}
	}
	return math.Sqrt(sum / float64(len(a)))
}

package decoder

import (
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
}

// rehearse has five rows read prompts of different lengths, so that a bucket has padding.
func (f *Fast) rehearse(check func(*rehearsal) error) (err error) {
	const sequences, spare = 5, 2
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer f.results.free()
	defer func() { err = errors.Join(err, f.Resize(0)) }()
	if err := f.Resize(2 * sequences * kv.Blocks(2*sequences+spare, f.cache.blockSize)); err != nil {
		return err
	}
	r, shape, width := &rehearsal{Fast: f}, f.cache.shape, f.cache.blocks/(2*sequences)
	for i := range sequences {
		row := engine.Row{Tokens: r.draw(max(min(2*i+2, shape.Context-spare), 1)), Blocks: appendCount(nil, 2*i*width, width), Wanted: 1}
		if f.source != nil {
			row.Source, row.SourceBlocks = r.draw(min(i+3, shape.SourceContext)), appendCount(nil, (2*i+1)*width, width)
			if err := f.Encode(&row); err != nil {
				return err
			}
		}
		r.rows = append(r.rows, row)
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

// advance has each row take one more token.
func (r *rehearsal) advance() {
	for i := range r.rows {
		row := &r.rows[i]
		row.Past, row.Tokens = row.Past+len(row.Tokens), r.draw(1)
	}
}

// run gives a copy of the logits, once it has checked their shortlists.
func (r *rehearsal) run(rows []engine.Row) (logits []float32, replayed bool, err error) {
	outcome, err := r.RunBeside(rows, func() {})
	if err == nil {
		logits, err = r.Logits(0, countWanted(rows))
	}
	for i := 0; err == nil && i < len(outcome.Shortlists); i++ {
		err = compareShortlist(outcome.Shortlists[i], logits[i*outcome.Vocabulary:][:outcome.Vocabulary])
	}
	return slices.Clone(logits), outcome.Replayed, err
}

// checkShortlists tries few rows and many, since the provider chooses kernels by their number.
func (f *Fast) checkShortlists() error {
	const crowd = 32
	replays := f.replays
	f.replays = nil
	defer func() { f.replays = replays }()
	return f.rehearse(func(r *rehearsal) error {
		_, _, err := r.run(r.rows)
		r.advance()
		for _, rows := range [][]engine.Row{r.rows[:1], slices.Repeat(r.rows, crowd)} {
			if err == nil {
				_, _, err = r.run(rows)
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

// checkReplays captures one step and replays the next, after another run has used the
// provider's memory. Launching each kernel of that step must give the same logits.
func (f *Fast) checkReplays() error {
	return f.rehearse(func(r *rehearsal) error {
		prompts := slices.Clone(r.rows)
		if _, _, err := r.run(prompts); err != nil {
			return err
		}
		r.advance()
		captured, err := r.capture()
		if err == nil {
			_, _, err = r.run(prompts)
		}
		if err != nil {
			return err
		}
		r.advance()
		replayed, _, err := r.run(r.rows)
		if err = errors.Join(err, r.replays.failure); err != nil {
			return err
		}
		r.replays.forget()
		launched, _, err := r.run(r.rows)
		if err != nil {
			return err
		}
		return compareReplay(replayed, launched, captured)
	})
}

// capture waits for other models, ever more insistently, since their runs might never leave a gap.
func (r *rehearsal) capture() ([]float32, error) {
	if _, fits := r.bucketed(r.rows); !fits {
		return nil, errors.New("even a small step is too large for one run")
	}
	defer func() { r.replays.overtime = 0 }()
	for ; ; r.replays.overtime += capturePatience {
		time.Sleep(time.Until(r.replays.notBefore))
		logits, _, err := r.run(r.rows)
		if err = errors.Join(err, r.replays.failure); err != nil || len(r.replays.byBucket) > 0 {
			return logits, err
		}
	}
}

// compareReplay needs no scale of its own. The kernels are the same, so a replay may
// differ only by a small part of what a stale input would make of it.
func compareReplay(replayed, launched, stale []float32) error {
	const share = 0.02
	if off, apart := distance(replayed, launched), distance(stale, launched); !(off <= share*apart) {
		return fmt.Errorf("a replayed step's logits are %.3g from those of the same step launched anew, where another step's are %.3g", off, apart)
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

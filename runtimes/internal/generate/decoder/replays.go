package decoder

import (
	"errors"
	"math/bits"
	"time"

	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

const (
	// mostReplayedRows bounds the number of graphs. A larger step hides its launches anyway.
	mostReplayedRows = 512
	// mostSpreadTokens bounds a step with drafts. Each token becomes a row, and reads the keys anew.
	mostSpreadTokens = 64
	// capturePatience outlasts a step of another model's, but not its load.
	capturePatience = 50 * time.Millisecond
	// captureRetry is how long other models are left in peace, once they have kept a capture waiting.
	captureRetry = time.Second
)

// bucket is all the sizes of a run whose rows have one token each.
type bucket struct{ rows, keys, sourceKeys int }

func (b batch) bucket() bucket {
	return bucket{len(b.rows), stretch(ownTokens).longest(b), stretch(sourceTokens).longest(b)}
}

// bucketRows rounds up to 1, 2, 3, 4, 6, 8, 12 and so on, so that under a third is padding.
func bucketRows(rows int) int {
	step := 1 << max(bits.Len(uint(rows-1))-2, 0)
	return (rows + step - 1) / step * step
}

// bucketed spreads a decoding step over rows of one token, which works since every key is
// stored before any is read. Padding repeats the shortest row, and stores the same key again.
// The batch is valid until the next call.
func (f *Fast) bucketed(rows []engine.Row) (_ batch, fits bool) {
	if f.replays == nil || f.replays.failure != nil {
		return batch{}, false
	}
	tokens := 0
	for _, row := range rows {
		if tokens += len(row.Tokens); row.Wanted < len(row.Tokens) {
			return batch{}, false
		}
	}
	// A state takes its tokens one after another.
	spreads := tokens <= mostSpreadTokens && len(f.states.shapes) == 0
	if tokens == 0 || tokens > mostReplayedRows || tokens > len(rows) && !spreads {
		return batch{}, false
	}
	spread, shortest := f.replays.rows[:0], 0
	for _, row := range rows {
		if len(spread) > 0 && row.Past < spread[shortest].Past {
			shortest = len(spread)
		}
		for i := range row.Tokens {
			one := row
			one.Tokens, one.Past, one.Wanted = row.Tokens[i:i+1], row.Past+i, 1
			spread = append(spread, one)
		}
	}
	for len(spread) < bucketRows(tokens) {
		spread = append(spread, spread[shortest])
	}
	f.replays.rows = spread
	b := batch{rows: spread, blockSize: f.cache.blockSize, bucketed: true}
	sizes := b.bucket()
	return b, f.limits == nil || sizes.rows*max(sizes.keys, sizes.sourceKeys) <= f.limits.keys
}

// places are the session and the buffers that a graph has addresses in, beside the cache.
type places struct {
	program       *program
	buffers       [4]*ort.Buffer
	statesVersion int
}

// replays has a graph for each bucket that has run since its memory last moved.
type replays struct {
	byBucket map[bucket]*ort.Replay
	places   places
	// notBefore puts captures off.
	notBefore time.Time
	// overtime is added to a capture's patience.
	overtime time.Duration
	// failure ends all replays.
	failure error
	rows    []engine.Row
}

// find is nil if the bucket has no graph for the memory as it is now.
func (r *replays) find(sizes bucket, now places) *ort.Replay {
	if now != r.places {
		r.forget()
		r.places = now
	}
	return r.byBucket[sizes]
}

// capture records the run that has just been queued, unless other models are in the way.
func (r *replays) capture(binding *ort.Binding, sizes bucket) error {
	if time.Now().Before(r.notBefore) {
		return nil
	}
	replay, err := binding.Capture(capturePatience + r.overtime)
	if err == nil {
		r.byBucket[sizes] = replay
	} else if errors.Is(err, ort.ErrBusy) {
		r.notBefore = time.Now().Add(captureRetry)
		return nil
	}
	return err
}

func (r *replays) forget() {
	if r == nil {
		return
	}
	for _, replay := range r.byBucket {
		_ = replay.Close() // It fails only on a device that is lost, which the next run reports.
	}
	clear(r.byBucket)
}

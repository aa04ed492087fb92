package decoder

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/fastpath"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// Fast is a [Decoder] for a GPU, and an [engine.Accelerator]. A decoding step is one
// upload, one replayed graph and one small download, which the host waits for once.
// It works on the CPU provider too, where nothing is gained but its logic can be tested.
type Fast struct {
	*Decoder
	stream  *ort.Stream
	paths   *fastpath.Set
	results results
	// replays is nil if that path is off.
	replays *replays
}

// OpenFast is [Open] with those of the fast paths that agree with the plain one.
func OpenFast(ctx context.Context, dir string, shape graph.DecoderShape, target graph.Target, options ort.SessionOptions, paths *fastpath.Set) (*Fast, error) {
	// refusal is why the graph did not open with every path that is allowed.
	var f *Fast
	var refusal error
	open := func(shortlists bool) (err error) {
		captures := paths.Allows(fastpath.Graphs)
		tried := map[[2]bool]bool{}
		for _, choice := range [][2]bool{{shortlists, captures}, {shortlists, false}, {false, captures}, {false, false}} {
			if !tried[choice] {
				tried[choice], options.Captures = true, choice[1]
				if f, err = openUnchecked(dir, shape, target, options, choice[0]); err == nil || errors.Is(err, ort.ErrDeviceFull) {
					break
				}
				refusal = cmp.Or(refusal, err)
			}
		}
		return err
	}
	if err := open(paths.Allows(fastpath.Picks)); err != nil {
		return nil, err
	}

	picks, err := paths.Check(ctx, fastpath.Picks, func() error {
		if f.results.length == 0 {
			return refusal
		}
		return f.checkShortlists()
	})
	if err == nil && !picks && f.results.length > 0 {
		// The operators that make shortlists may be what fails.
		if err = f.Close(); err == nil {
			err = open(false)
		}
		if err != nil {
			return nil, err
		}
	}
	replays := false
	if err == nil {
		replays, err = paths.Check(ctx, fastpath.Graphs, func() error {
			if f.replays == nil {
				return refusal
			}
			return f.checkReplays(ctx)
		})
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	if f.paths = paths; !replays {
		f.replays = nil
	}
	return f, nil
}

func openUnchecked(dir string, shape graph.DecoderShape, target graph.Target, options ort.SessionOptions, shortlists bool) (_ *Fast, err error) {
	f, file := &Fast{}, graph.ModelFile
	if f.stream, err = ort.NewStream(options.Device); err != nil {
		return nil, err
	}
	if shortlists {
		f.results.length, file = shape.Shortlist(), graph.ShortlistFile
	}
	options.Stream = f.stream
	if f.Decoder, err = openFile(dir, file, shape, target, options); err != nil {
		return nil, errors.Join(err, f.stream.Close())
	}
	f.results.vocabulary, f.results.host, f.results.device = shape.Vocabulary, f.host, f.cache.allocator
	if options.Captures {
		f.replays = &replays{byBucket: map[bucket]*ort.Replay{}}
	}
	return f, nil
}

// Resize implements [engine.Model].
func (f *Fast) Resize(blocks int) error {
	if blocks != f.cache.blocks {
		f.replays.forget()
	}
	if blocks < f.cache.blocks { // One large step must not cost memory for ever.
		f.results.free()
	}
	return f.Decoder.Resize(blocks)
}

// Run implements [engine.Model].
func (f *Fast) Run(rows []engine.Row) ([]float32, error) {
	if _, err := f.RunBeside(rows, func() {}); err != nil {
		return nil, err
	}
	return f.Logits(0, countWanted(rows))
}

// RunBeside implements [engine.Accelerator].
func (f *Fast) RunBeside(rows []engine.Row, meanwhile func()) (outcome engine.Outcome, err error) {
	f.turn.Lock()
	defer f.turn.Unlock()
	defer func() {
		// Even after a failure or a panic, the device must be done with the buffers.
		if err = errors.Join(err, f.stream.Wait()); err != nil {
			err = fmt.Errorf("run the model: %w", err)
		} else {
			outcome.Vocabulary, outcome.Shortlists = f.results.vocabulary, f.results.shortlists()
		}
	}()
	if err = f.prepare(rows); err == nil {
		outcome.Replayed, err = f.queue(rows)
	}
	if err == nil {
		meanwhile()
	}
	return outcome, err
}

// Logits implements [engine.Accelerator].
func (f *Fast) Logits(first, count int) ([]float32, error) { return f.results.fetch(first, count) }

// queue replays the step if it can. The first of a bucket is launched kernel by kernel, and
// captured while it runs.
func (f *Fast) queue(rows []engine.Row) (replayed bool, err error) {
	b, fits := f.bucketed(rows)
	if !fits {
		return false, f.queueParts(rows)
	}
	if err := f.load(b, countWanted(rows)); err != nil {
		return false, err
	}
	if replay := f.replays.find(b.bucket(), f.places()); replay != nil {
		if err = replay.Queue(); err == nil {
			return true, f.results.queueDownload(f.stream)
		}
		f.giveUpReplays(err)
		return false, f.queueParts(rows)
	}
	if err := f.step.binding.Queue(); err != nil {
		return false, err
	}
	f.giveUpReplays(f.replays.capture(f.step.binding, b.bucket()))
	return false, f.results.queueDownload(f.stream)
}

// giveUpReplays does nothing without a cause.
func (f *Fast) giveUpReplays(cause error) {
	if cause != nil {
		f.paths.Fail(fastpath.Graphs, cause)
		f.replays.forget()
		f.replays.failure = cause
	}
}

// load readies a run whose first rows are the step's.
func (f *Fast) load(b batch, wanted int) error {
	if err := f.results.start(wanted, len(b.rows)); err != nil {
		return err
	}
	return errors.Join(f.results.bind(f.step.binding, 0, len(b.rows)), f.step.load(b))
}

func (f *Fast) places() places {
	return places{f.step, [4]*ort.Buffer{f.step.onDevice, f.results.logits.onDevice, f.results.lists.onDevice, f.stackMemory()}, f.states.version}
}

func (f *Fast) queueParts(rows []engine.Row) error {
	parts, wanted := []part{{rows: rows}}, countWanted(rows)
	if f.limits != nil {
		parts = f.limits.split(rows)
	}
	// A run that wants no logits makes a row of them anyway.
	if err := f.results.start(wanted, wanted+1); err != nil || len(rows) == 0 {
		return err
	}
	slot := 0
	for i, part := range parts {
		count := countWanted(part.rows)
		b, run := batch{rows: part.rows, blockSize: f.cache.blockSize, needsLogits: true}, f.step.binding.Queue
		if i < len(parts)-1 { // The next one's inputs take the same memory.
			run = f.step.binding.Run
		}
		if err := errors.Join(f.results.bind(f.step.binding, slot, max(count, 1)), f.step.load(b)); err != nil {
			return err
		}
		if err := run(); err != nil {
			return err
		}
		f.results.place(part, slot)
		slot += count
	}
	return f.results.queueDownload(f.stream)
}

// Close frees all that the decoder holds.
func (f *Fast) Close() error {
	f.replays.forget()
	f.results.free()
	return errors.Join(f.Decoder.Close(), f.stream.Close())
}

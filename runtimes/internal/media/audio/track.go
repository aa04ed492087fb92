package audio

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
)

const (
	advice  = "send fewer or shorter recordings"
	maxRate = 768_000
	// loudest lets floats have the scale of any integers, and keeps sums of them finite.
	loudest = 1 << 32
	// blockFrames is how many frames a decoder that may choose writes at once.
	blockFrames = 1 << 14
)

// track gathers what one call decodes. It resamples each block as that comes, so memory does not depend on the file's rate.
type track struct {
	ctx        context.Context
	rate       int
	maxSeconds float64

	sourceRate int
	// resampler is nil if the rates are equal.
	resampler *resampler
	// frames counts what has been written, at sourceRate.
	frames  int64
	samples []float32
	// refusal, unless nil, ended the decoding for a cause other than damage.
	refusal error
}

// expect checks a header, and must come before write. frames is 0 if it does not say.
func (t *track) expect(rate int, frames int64) error {
	if rate < 1 || rate > maxRate {
		return fmt.Errorf("its rate of %d Hz is not from 1 to %d", rate, maxRate)
	}
	if seconds := float64(frames) / float64(rate); seconds > t.maxSeconds {
		return t.refuse(v2.Errorf(v2.Invalid, "the recording lasts %.1f seconds, which exceeds the limit of %g (--max-audio-seconds); split it", seconds, t.maxSeconds))
	}
	if t.sourceRate = rate; rate != t.rate {
		t.resampler = newResampler(rate, t.rate)
	}
	return nil
}

// write adds samples of one channel, and does not keep them.
func (t *track) write(block []float32) error {
	if err := t.ctx.Err(); err != nil {
		return t.refuse(err)
	}
	if t.frames += int64(len(block)); float64(t.frames)/float64(t.sourceRate) > t.maxSeconds {
		return t.refuse(v2.Errorf(v2.Invalid, "the recording lasts longer than the limit of %g seconds (--max-audio-seconds); split it", t.maxSeconds))
	}
	if slices.ContainsFunc(block, func(sample float32) bool { return !(-loudest <= sample && sample <= loudest) }) {
		return errors.New("a sample is infinite, far too large or not a number")
	}
	if t.resampler != nil {
		t.resampler.add(block)
		return t.drain()
	}
	room, err := t.extend(len(block))
	copy(room, block)
	return err
}

func (t *track) drain() error {
	room, err := t.extend(t.resampler.ready())
	t.resampler.read(room)
	return err
}

// extend gives the room for count more samples. It goes by what has been decoded, since a header may lie.
func (t *track) extend(count int) ([]float32, error) {
	start := len(t.samples)
	if needed := start + count; needed > cap(t.samples) {
		size := max(needed, min(needed+needed/2, int(t.maxSeconds*float64(t.rate))+1))
		if err := v2.ChargeReply(t.ctx, 4*int64(size-cap(t.samples)), advice); err != nil {
			return nil, t.refuse(err)
		}
		t.samples = append(make([]float32, 0, size), t.samples...)
	}
	t.samples = t.samples[:start+count]
	return t.samples[start:], nil
}

func (t *track) refuse(err error) error {
	t.refusal = err
	return err
}

func (t *track) finish() ([]float32, error) {
	if t.resampler != nil {
		t.resampler.end()
		if err := t.drain(); err != nil {
			return nil, err
		}
	}
	if len(t.samples) == 0 {
		return nil, v2.Errorf(v2.Invalid, "the recording has no samples")
	}
	return t.samples, nil
}

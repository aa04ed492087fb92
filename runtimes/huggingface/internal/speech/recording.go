package speech

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// recording is one input on its way to a transcript.
type recording struct {
	model   *Model
	options *options
	index   int
	isAlone bool
	clock   clock

	opening    []int32
	timestamps bool
	// heard is the earlier text that a window may follow.
	heard      []int32
	transcript codecs.Transcript
	wasCut     bool
}

// A window that took this temperature is too unsure to lead the next.
const unsureTemperature = 0.5

// transcribe moves a window along the features. Each starts where the last one's whole segments end.
func (r *recording) transcribe(ctx context.Context, features []float32) (err error) {
	m, o := r.model, r.options
	frames := len(features) / m.Shape.SourceBins
	r.timestamps = o.segmented || frames > m.Shape.SourceFrames
	if r.opening, err = m.config.opening(o.Values, r.timestamps); err != nil {
		return err
	}
	if o.prompt != nil && !o.promptsAll {
		r.heard = slices.Clone(o.prompt[1:])
	}
	var text strings.Builder
	segments := []codecs.Segment{}
	for seek, follows := 0, o.conditions; seek < frames; {
		w, err := r.newWindow(seek, min(frames-seek, m.Shape.SourceFrames), follows)
		if err != nil {
			return err
		}
		if err := w.run(ctx, features); err != nil {
			return err
		}
		found, advance := w.segments()
		v2.OverdrawReply(ctx, replyCost*int64(len(w.tokens)+8*len(found)))
		for _, segment := range found {
			text.WriteString(segment.Text)
			r.remember(segment.Tokens)
		}
		segments, seek, follows = append(segments, found...), seek+advance, o.conditions && w.temperature() < unsureTemperature
	}
	r.clock.finish(r.wasCut)
	if r.transcript.Text, r.transcript.Language = text.String(), m.config.languageOf(r.opening); o.segmented {
		r.transcript.Segments = segments
	}
	return nil
}

// replyCost covers a token as a number and as text, in the transcript and in its JSON.
const replyCost = 128

// remember leaves out the timestamp that opens the next segment.
func (r *recording) remember(tokens []int32) {
	if count := len(tokens); count > 2 && r.model.config.isTimestamp(tokens[count-2]) {
		tokens = tokens[:count-1]
	}
	r.heard = append(r.heard, tokens...)
}

// mostHeard is how much of the earlier text a window follows.
func (m *Model) mostHeard() int { return max(m.Shape.Context/2-1, 0) }

// lead is what comes before a window's opening.
func (r *recording) lead(follows bool) []int32 {
	if !follows || len(r.heard) == 0 {
		return r.options.prompt
	}
	var start []int32
	if r.options.promptsAll && r.options.prompt != nil {
		start = r.options.prompt
	} else if previous := r.model.config.Previous; previous != 0 {
		start = []int32{previous}
	}
	return slices.Concat(start, r.heard[max(len(r.heard)-r.model.mostHeard(), 0):])
}

func (r *recording) newWindow(seek, frames int, follows bool) (*window, error) {
	m, w := r.model, &window{recording: r, seek: seek, frames: frames, lead: r.lead(follows)}
	taken := len(w.lead) + len(r.opening)
	if w.room = m.limits.MaxContext - taken; w.room < 1 {
		return nil, codecs.Refuse("prompt", "a window would start with %d tokens, which fill the context of %d (--max-context); shorten it", taken, m.limits.MaxContext)
	}
	if asked := params.ValueOf[int](r.options.Values, "max_new_tokens"); asked > 0 {
		w.room = min(w.room, asked)
	} else { // As in transformers, max_length counts only what a long prompt has beyond half the context.
		w.room = min(w.room, max(cmp.Or(m.config.MaxLength, m.Shape.Context)-max(taken-m.mostHeard(), 0), 1))
	}
	return w, nil
}

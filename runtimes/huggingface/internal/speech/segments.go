package speech

import (
	"math"
	"slices"

	"github.com/ortserve/ortserve/codecs"
)

func (c *generationConfig) isTimestamp(token int32) bool {
	return c.NoTimestamps > 0 && token > c.NoTimestamps
}

// segments cuts the window's tokens between each pair of timestamps, and says how many frames they cover.
// What follows the last pair is left for the next window, unless a lone timestamp ends it.
func (w *window) segments() (segments []codecs.Segment, frames int) {
	if w.isSilent() || len(w.tokens) == 0 {
		return nil, w.frames
	}
	isTimestamp, tokens, start := w.model.config.isTimestamp, w.tokens, 0
	for i := 1; i < len(tokens); i++ {
		if isTimestamp(tokens[i-1]) && isTimestamp(tokens[i]) {
			segments, start = append(segments, w.segment(tokens[start:i])), i
		}
	}
	if last := len(tokens) - 1; start == 0 || isTimestamp(tokens[last]) && !isTimestamp(tokens[last-1]) {
		w.wasCut = w.wasCut || len(tokens) == w.room
		return append(segments, w.segment(tokens[start:])), w.frames
	}
	// transformers gives the last segment both timestamps.
	last := &segments[len(segments)-1]
	last.Tokens = append(last.Tokens, tokens[start])
	if frames = w.frameOf(tokens[start-1]); frames == 0 { // The same window would come for ever.
		frames = w.frames
	}
	return segments, frames
}

func (w *window) frameOf(timestamp int32) int {
	shape := w.model.Shape
	return int(timestamp-w.model.config.NoTimestamps-1) * (shape.SourceFrames / shape.SourceContext)
}

func (w *window) secondsAt(frame int) float64 {
	s := w.model.spectrogram
	return math.Round(100*float64((w.seek+frame)*s.Hop)/float64(s.Rate)) / 100
}

// segment takes the window's own start and end where its tokens give none.
func (w *window) segment(tokens []int32) codecs.Segment {
	c := w.model.config
	s := codecs.Segment{
		Start: w.secondsAt(0), Tokens: slices.Clip(tokens), Seek: w.seek,
		Text:        w.model.Tokenizer.Decode(slices.DeleteFunc(slices.Clone(tokens), c.isTimestamp), true),
		Temperature: w.temperature(), AverageLogprob: w.logprob, CompressionRatio: w.compression, NoSpeechProbability: w.noSpeech,
	}
	if c.isTimestamp(tokens[0]) {
		s.Start = w.secondsAt(w.frameOf(tokens[0]))
	}
	s.End = max(s.Start, min(w.secondsAt(w.frames), math.Round(100*w.transcript.Duration)/100))
	if last := len(tokens) - 1; last > 0 && c.isTimestamp(tokens[last]) {
		s.End = w.secondsAt(w.frameOf(tokens[last]))
	}
	return s
}

package codecs

import "cmp"

// Limits bound what one request may ask for. A zero field takes its default.
type Limits struct {
	// MaxTexts caps the texts of a request (--max-texts).
	MaxTexts int
	// MaxReturnSequences caps num_return_sequences (--max-return-sequences).
	MaxReturnSequences int
	// MaxStopStrings caps the strings of stop (--max-stop-strings).
	MaxStopStrings int
	// MaxBeams caps num_beams (--max-beams).
	MaxBeams int
	// MaxImagePixels caps an image's width times its height (--max-image-pixels).
	MaxImagePixels int
	// MaxAudioSeconds caps a recording's length (--max-audio-seconds).
	MaxAudioSeconds int
}

// WithDefaults fills the zero fields.
func (l Limits) WithDefaults() Limits {
	return Limits{
		MaxTexts:           cmp.Or(l.MaxTexts, 1024),
		MaxReturnSequences: cmp.Or(l.MaxReturnSequences, 16),
		MaxStopStrings:     cmp.Or(l.MaxStopStrings, 16),
		MaxBeams:           cmp.Or(l.MaxBeams, 16),
		MaxImagePixels:     cmp.Or(l.MaxImagePixels, 64_000_000),
		MaxAudioSeconds:    cmp.Or(l.MaxAudioSeconds, 3600),
	}
}

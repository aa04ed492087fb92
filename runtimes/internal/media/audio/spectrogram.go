package audio

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/ortserve/ortserve/runtimes/internal/keys"
	v2 "github.com/ortserve/ortserve/v2"
)

// Spectrogram makes log-mel features as transformers' WhisperFeatureExtractor does. It is safe for concurrent use.
type Spectrogram struct {
	// Rate is in samples a second, and Hop in samples a frame. A frame has Bins values.
	Rate, Hop, Bins int
	// WindowSamples is what the model hears at once.
	WindowSamples int

	taper   []float64
	filters []melFilter
}

var configKeys = keys.Table{
	Applied: []string{"feature_extractor_type", "feature_size", "sampling_rate", "hop_length", "chunk_length", "n_fft"},
	// The extractor works these out anew, or reads them only from a call's arguments.
	Harmless: []string{"processor_class", "mel_filters", "n_samples", "nb_max_frames", "return_attention_mask", "do_normalize"},
	Refused:  map[string][]string{"dither": {"0", "0.0"}, "padding_value": {"0", "0.0"}, "padding_side": {`"right"`}, "auto_map": nil},
}

// NewSpectrogram takes a parsed preprocessor_config.json.
func NewSpectrogram(values map[string]any) (*Spectrogram, error) {
	const class = "WhisperFeatureExtractor"
	c := struct {
		Class   string `json:"feature_extractor_type"`
		Bins    int    `json:"feature_size"`
		Rate    int    `json:"sampling_rate"`
		Hop     int    `json:"hop_length"`
		Seconds int    `json:"chunk_length"`
		Span    int    `json:"n_fft"`
	}{class, 80, 16000, 160, 30, 400}
	text, err := json.Marshal(values)
	switch err = cmp.Or(err, configKeys.Check(values, keys.Writer{}), json.Unmarshal(text, &c)); {
	case err != nil:
		return nil, err
	case c.Class != class:
		return nil, fmt.Errorf("feature_extractor_type: %.60q is not supported, only %s", c.Class, class)
	case min(c.Bins, c.Rate, c.Hop, c.Seconds, c.Span) < 1 || c.Bins > 1024 || c.Rate > maxRate || c.Seconds > 600:
		return nil, errors.New("feature_size, sampling_rate, hop_length, chunk_length or n_fft is out of range")
	case c.Span%2 != 0 || c.Span < c.Hop || c.Span > min(1<<16, c.Seconds*c.Rate):
		return nil, fmt.Errorf("n_fft: %d is not supported, only an even number from hop_length to a chunk's samples", c.Span)
	}
	s := &Spectrogram{Rate: c.Rate, Hop: c.Hop, Bins: c.Bins, WindowSamples: c.Seconds * c.Rate, filters: melFilters(c.Bins, c.Span, c.Rate)}
	for i := range c.Span {
		s.taper = append(s.taper, 0.5-0.5*math.Cos(2*math.Pi*float64(i)/float64(c.Span)))
	}
	return s, nil
}

// WindowFrames is the count of frames in a window.
func (s *Spectrogram) WindowFrames() int { return s.WindowSamples / s.Hop }

// Features gives [frames, Bins], and charges the request for them. A clip is padded with
// silence to one window. A longer recording is not, and has a frame for each whole hop.
func (s *Spectrogram) Features(ctx context.Context, samples []float32) ([]float32, error) {
	const silence, depth = -10, 8 // Both are powers of ten.
	length, span := max(len(samples), s.WindowSamples), len(s.taper)
	frames := length / s.Hop
	if err := v2.ChargeReply(ctx, 4*int64(frames*s.Bins), advice); err != nil {
		return nil, err
	}
	features := make([]float32, frames*s.Bins)
	transform, frame := fourier.NewFFT(span), make([]float64, span)
	spectrum, power := make([]complex128, span/2+1), make([]float64, span/2+1)
	sounding := min(frames, (len(samples)+span/2)/s.Hop+1)
	for t := range sounding {
		if t%1024 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		s.cut(frame, samples, t*s.Hop-span/2, length)
		for i, c := range transform.Coefficients(spectrum, frame) {
			power[i] = real(c)*real(c) + imag(c)*imag(c)
		}
		for bin, filter := range s.filters {
			features[t*s.Bins+bin] = float32(max(silence, math.Log10(filter.apply(power))))
		}
	}
	heard := features[:sounding*s.Bins]
	floor := max(silence, slices.Max(heard)-depth)
	for i, level := range features {
		if i >= len(heard) || level < floor {
			level = floor
		}
		features[i] = (level + 4) / 4
	}
	return features, nil
}

// cut fills frame with tapered samples from start on, of a signal that is padded to length and mirrored at both ends.
func (s *Spectrogram) cut(frame []float64, samples []float32, start, length int) {
	if start >= 0 && start+len(frame) <= len(samples) {
		for i, sample := range samples[start : start+len(frame)] {
			frame[i] = s.taper[i] * float64(sample)
		}
		return
	}
	clear(frame)
	for i := range frame {
		at := max(start+i, -start-i)
		if at = min(at, 2*(length-1)-at); at < len(samples) {
			frame[i] = s.taper[i] * float64(samples[at])
		}
	}
}

package vorbis

import (
	"math"
	"math/cmplx"

	"gonum.org/v1/gonum/dsp/fourier"
)

// transform is the inverse MDCT for one size of spectrum.
type transform struct {
	fft           *fourier.CmplxFFT
	before, after []complex128
	work          []complex128
	// slope is the window's rising half.
	slope []float32
}

func newTransform(size int) *transform {
	t, n := &transform{fft: fourier.NewCmplxFFT(size / 2), work: make([]complex128, size/2)}, float64(size)
	for i := range size / 2 {
		t.before = append(t.before, cmplx.Rect(1, -math.Pi*(float64(i)+0.25)/n))
		t.after = append(t.after, cmplx.Rect(1, -math.Pi*float64(i)/n))
	}
	for i := range size {
		sine := math.Sin((float64(i) + 0.5) / n * math.Pi / 2)
		t.slope = append(t.slope, float32(math.Sin(math.Pi/2*sine*sine)))
	}
	return t
}

// invert fills the two halves of a block, before any window, and spoils the spectrum.
// It takes a DCT-IV by an FFT of half the size, and then unfolds that.
func (t *transform) invert(spectrum []float64, left, right []float32) {
	last, half := len(spectrum)-1, len(spectrum)/2
	for i := range t.work {
		t.work[i] = complex(spectrum[2*i], spectrum[last-2*i]) * t.before[i]
	}
	for i, c := range t.fft.Coefficients(t.work, t.work) {
		c *= t.after[i]
		spectrum[2*i], spectrum[last-2*i] = real(c), -imag(c)
	}
	for i := range half {
		left[i], left[last-i] = float32(spectrum[half+i]), -float32(spectrum[half+i])
		right[half+i], right[half-1-i] = -float32(spectrum[i]), -float32(spectrum[i])
	}
}

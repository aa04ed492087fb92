package audio

import "math"

// melFilter weighs a run of a spectrum's frequencies.
type melFilter struct {
	first   int
	weights []float64
}

func (f melFilter) apply(power []float64) (sum float64) {
	for i, weight := range f.weights {
		sum += weight * power[f.first+i]
	}
	return sum
}

// melFilters are triangles of equal area, evenly spaced on Slaney's scale up to 8 kHz.
func melFilters(bins, span, rate int) []melFilter {
	// The scale is linear up to its knee, and logarithmic above.
	const kneeHertz, kneeMels, topHertz = 1000.0, 15.0, 8000.0
	step := math.Log(6.4) / 27
	edge := func(i int) float64 {
		mels := (kneeMels + math.Log(topHertz/kneeHertz)/step) * float64(i) / float64(bins+1)
		if mels < kneeMels {
			return mels * kneeHertz / kneeMels
		}
		return kneeHertz * math.Exp(step*(mels-kneeMels))
	}
	filters := make([]melFilter, bins)
	for bin := range filters {
		f, low, peak, high := &filters[bin], edge(bin), edge(bin+1), edge(bin+2)
		for i := range span/2 + 1 {
			hertz := float64(i) * float64(rate/2) / float64(span/2)
			if height := min((hertz-low)/(peak-low), (high-hertz)/(high-peak)); height > 0 {
				f.weights = append(f.weights, height*2/(high-low))
				f.first = i + 1 - len(f.weights)
			}
		}
	}
	return filters
}

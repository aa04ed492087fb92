package audio

import "math"

// The filter is a sinc under a Kaiser window. These are ffmpeg's defaults, which transformers' pipeline decodes with.
const (
	crossings = 32
	passband  = 0.97
	steepness = 9
	// maxPhases keeps the table small for an odd rate, whose samples then lie between two phases.
	maxPhases = 512
)

// resampler changes the rate of a signal that comes in blocks. Silence lies before and after it.
type resampler struct {
	// Each output is from/to inputs after the last.
	from, to     int64
	taps, phases int
	// table has the taps of each phase, and of one more.
	table []float32

	// pending holds the inputs from first on, counting the silence before them.
	pending []float32
	first   int64
	written int64
}

func newResampler(from, to int) *resampler {
	common := from
	for rest := to; rest != 0; {
		common, rest = rest, common%rest
	}
	cutoff := min(1, passband*float64(to)/float64(from))
	r := &resampler{from: int64(from / common), to: int64(to / common), taps: 4 * int(math.Ceil(crossings/cutoff/4)), phases: min(to/common, maxPhases)}
	half, reach := r.taps/2, crossings/cutoff/2
	r.pending, r.table = make([]float32, half-1), make([]float32, (r.phases+1)*r.taps)
	weights := make([]float64, r.taps)
	for phase := range r.phases + 1 {
		var sum float64
		for i := range weights {
			distance := float64(i-half+1) - float64(phase)/float64(r.phases)
			weights[i] = sinc(math.Pi*cutoff*distance) * kaiser(distance/reach)
			sum += weights[i]
		}
		for i, weight := range weights {
			r.table[phase*r.taps+i] = float32(weight / sum)
		}
	}
	return r
}

func sinc(x float64) float64 {
	if x == 0 {
		return 1
	}
	return math.Sin(x) / x
}

// kaiser is the window from -1 to 1, by the series of Bessel's I0, and is not scaled.
func kaiser(x float64) (sum float64) {
	if math.Abs(x) > 1 {
		return 0
	}
	for k, term := 1.0, 1.0; term > 1e-9; k++ {
		sum += term
		term *= steepness * steepness * (1 - x*x) / (4 * k * k)
	}
	return sum
}

func (r *resampler) add(block []float32) { r.pending = append(r.pending, block...) }

// end makes the last outputs ready.
func (r *resampler) end() { r.add(make([]float32, r.taps/2)) }

// ready counts the outputs whose inputs have all come.
func (r *resampler) ready() int {
	starts := max(0, r.first+int64(len(r.pending)-r.taps+1))
	return int((starts*r.to+r.from-1)/r.from - r.written)
}

// read fills out with the next outputs, which must be ready.
func (r *resampler) read(out []float32) {
	for i := range out {
		position := r.written * r.from
		inputs := r.pending[position/r.to-r.first:][:r.taps]
		between := position % r.to * int64(r.phases)
		taps := r.table[int(between/r.to)*r.taps:]
		out[i] = dot(inputs, taps)
		if share := between % r.to; share != 0 {
			out[i] += (dot(inputs, taps[r.taps:]) - out[i]) * float32(share) / float32(r.to)
		}
		r.written++
	}
	used := min(r.written*r.from/r.to-r.first, int64(len(r.pending)))
	r.pending, r.first = r.pending[:copy(r.pending, r.pending[used:])], r.first+used
}

// dot keeps four sums, so that no addition waits for the last.
func dot(x, y []float32) float32 {
	var a, b, c, d float32
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		a, b, c, d = a+x[0]*y[0], b+x[1]*y[1], c+x[2]*y[2], d+x[3]*y[3]
	}
	return a + b + c + d
}

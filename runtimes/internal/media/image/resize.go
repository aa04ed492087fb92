package image

import (
	"image"
	"math"
)

// Go's scalers round otherwise than Pillow, by enough to move a score. These give its very bytes.

// filter is a weight by distance, which is zero from reach on.
type filter struct {
	reach  float64
	weight func(distance float64) float64
}

// filters go by Pillow's numbers.
var filters = map[int]filter{
	1: {3, func(d float64) float64 { return sinc(d) * sinc(d/3) }},
	2: {1, func(d float64) float64 { return 1 - d }},
	3: {2, func(d float64) float64 {
		if d < 1 {
			return (1.5*d-2.5)*d*d + 1
		}
		return -0.5 * (((d-5)*d+8)*d - 4)
	}},
}

func sinc(x float64) float64 {
	if x == 0 {
		return 1
	}
	return math.Sin(math.Pi*x) / (math.Pi * x)
}

const fractionBits = 22

// taps are the weights of the source's pixels from first on. With none, the result is black.
type taps struct {
	first   int
	weights []int32
}

// tapsFor scales a line of from pixels to one of to, and gives the taps of so many from start on.
func (f filter) tapsFor(from, to, start, count int) []taps {
	scale := float64(from) / float64(to)
	spread, all := max(scale, 1), make([]taps, count)
	for i := max(-start, 0); i < min(count, to-start); i++ {
		centre := (float64(start+i) + 0.5) * scale
		first, end := max(int(centre-f.reach*spread+0.5), 0), min(int(centre+f.reach*spread+0.5), from)
		exact, sum := make([]float64, end-first), 0.0
		for j := range exact {
			if distance := math.Abs(float64(first+j)-centre+0.5) / spread; distance < f.reach {
				exact[j] = f.weight(distance)
				sum += exact[j]
			}
		}
		all[i] = taps{first, make([]int32, len(exact))}
		for j, weight := range exact {
			all[i].weights[j] = int32(math.Round(weight / sum * (1 << fractionBits)))
		}
	}
	return all
}

// resized works out only the window, since a long thin image is scaled to one far larger than what is kept.
func (r raster) resized(f filter, size image.Point, window image.Rectangle) raster {
	// Each pass rounds, so their order shows. Pillow starts with the height if that shrinks by far more.
	if shrinks := r.height - size.Y; shrinks > 0 && shrinks > 2*(r.width-size.X) {
		const transposed = 5
		across := image.Rect(window.Min.Y, window.Min.X, window.Max.Y, window.Max.X)
		return r.turned(transposed).resizedWidthFirst(f, image.Pt(size.Y, size.X), across).turned(transposed)
	}
	return r.resizedWidthFirst(f, size, window)
}

func (r raster) resizedWidthFirst(f filter, size image.Point, window image.Rectangle) raster {
	columns, rows := f.tapsFor(r.width, size.X, window.Min.X, window.Dx()), f.tapsFor(r.height, size.Y, window.Min.Y, window.Dy())
	out, sums := newRaster(window.Dx(), window.Dy()), make([]int32, window.Dx()*channels)
	// narrowed has the rows that have been scaled across, for as long as a later row of the result needs them.
	narrowed := map[int][]byte{}
	for y, row := range rows {
		for above := range narrowed {
			if above < row.first {
				delete(narrowed, above)
			}
		}
		clear(sums)
		for j, weight := range row.weights {
			if narrowed[row.first+j] == nil {
				narrowed[row.first+j] = r.scaleRow(row.first+j, columns)
			}
			for i, value := range narrowed[row.first+j] {
				sums[i] += weight * int32(value)
			}
		}
		for i, sum := range sums {
			out.values[y*len(sums)+i] = rounded(sum)
		}
	}
	return out
}

func (r raster) scaleRow(y int, columns []taps) []byte {
	out := make([]byte, 0, len(columns)*channels)
	for _, column := range columns {
		var red, green, blue int32
		values := r.values[(y*r.width+column.first)*channels:]
		for j, weight := range column.weights {
			pixel := values[j*channels:][:channels]
			red, green, blue = red+weight*int32(pixel[0]), green+weight*int32(pixel[1]), blue+weight*int32(pixel[2])
		}
		out = append(out, rounded(red), rounded(green), rounded(blue))
	}
	return out
}

func rounded(sum int32) byte { return clamped((sum + 1<<(fractionBits-1)) >> fractionBits) }

package image

import (
	"encoding/binary"
	"image"
	"math"
	"slices"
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

// mirror makes taps read a line of that length from its other end.
func mirror(all []taps, length int) {
	for i, t := range all {
		slices.Reverse(t.weights)
		all[i].first = length - t.first - len(t.weights)
	}
}

// narrow makes taps count from the first pixel that any of them reads, and gives the range of those.
func narrow(all []taps) (first, end int) {
	first = math.MaxInt
	for _, t := range all {
		if t.weights != nil {
			first, end = min(first, t.first), max(end, t.first+len(t.weights))
		}
	}
	for i, t := range all {
		if all[i].first = 0; t.weights != nil {
			all[i].first = t.first - first
		}
	}
	return min(first, end), end
}

// resized gives a window of the upright image at that size. It works out only the window, since a long thin image
// is scaled to one far larger than what is kept. It turns the taps and the result, which are smaller than a photo.
func (r raster) resized(t turn, f filter, size image.Point, window image.Rectangle) raster {
	from := t.uprightSize(r)
	columns, rows := f.tapsFor(from.X, size.X, window.Min.X, window.Dx()), f.tapsFor(from.Y, size.Y, window.Min.Y, window.Dy())
	// Each pass rounds, so their order shows. Pillow starts with the height if that shrinks by far more.
	downFirst := from.Y-size.Y > max(2*(from.X-size.X), 0)
	if t.swaps {
		columns, rows, downFirst = rows, columns, !downFirst
	}
	if t.flipsX {
		mirror(columns, r.width)
	}
	if t.flipsY {
		mirror(rows, r.height)
	}
	var read image.Rectangle
	read.Min.X, read.Max.X = narrow(columns)
	read.Min.Y, read.Max.Y = narrow(rows)
	if r = r.cropped(read); downFirst {
		r = r.scaledDown(rows).scaledAcross(columns)
	} else {
		r = r.scaledAcross(columns).scaledDown(rows)
	}
	if t.swaps {
		return r.transposed()
	}
	return r
}

// pair holds two sums of 32 bits, so that one product weighs two values.
type pair = int64

const (
	lowBytes pair = 0xff<<32 | 0xff
	halves   pair = (1<<32 | 1) << (fractionBits - 1)
)

func split(sums pair) (low, high byte) {
	return clamped(int32(sums) >> fractionBits), clamped(int32((sums+1<<31)>>32) >> fractionBits)
}

// scaledAcross takes two rows at a time.
func (r raster) scaledAcross(columns []taps) raster {
	out, both := newRaster(len(columns), r.height), make([][channels]pair, r.width)
	for y := 0; y < r.height; y += 2 {
		next := min(y+1, r.height-1)
		upper, lower := r.row(y), r.row(next)
		for x := range both {
			a, b := (*[channels]byte)(upper[x*channels:]), (*[channels]byte)(lower[x*channels:])
			both[x][0], both[x][1], both[x][2] = pair(a[0])|pair(b[0])<<32, pair(a[1])|pair(b[1])<<32, pair(a[2])|pair(b[2])<<32
		}
		upper, lower = out.row(y), out.row(next)
		for x, column := range columns {
			red, green, blue := weighPixels(both[column.first:], column.weights)
			a, b := (*[channels]byte)(upper[x*channels:]), (*[channels]byte)(lower[x*channels:])
			a[0], b[0] = split(red)
			a[1], b[1] = split(green)
			a[2], b[2] = split(blue)
		}
	}
	return out
}

// weighPixels stands apart so that its sums stay in registers.
//
//go:noinline
func weighPixels(pixels [][channels]pair, weights []int32) (red, green, blue pair) {
	red, green, blue, pixels = halves, halves, halves, pixels[:len(weights)]
	for i, weight := range weights {
		pixel := &pixels[i]
		red, green, blue = red+pair(weight)*pixel[0], green+pair(weight)*pixel[1], blue+pair(weight)*pixel[2]
	}
	return red, green, blue
}

// scaledDown takes eight bytes of a row at a time. The last of those reach into the next row, or the slack.
func (r raster) scaledDown(rows []taps) raster {
	out := newRaster(r.width, len(rows))
	for y, row := range rows {
		for at := 0; at < r.width*channels; at += slack {
			a, b, c, d := weighBytes(r.values[row.first*r.stride+at:], r.stride, row.weights)
			into := (*[slack]byte)(out.values[y*out.stride+at:])
			into[0], into[4] = split(a)
			into[1], into[5] = split(b)
			into[2], into[6] = split(c)
			into[3], into[7] = split(d)
		}
	}
	return out
}

// weighBytes stands apart for the same reason.
//
//go:noinline
func weighBytes(values []byte, stride int, weights []int32) (a, b, c, d pair) {
	a, b, c, d = halves, halves, halves, halves
	for i, weight := range weights {
		eight, w := pair(binary.LittleEndian.Uint64(values[i*stride:][:slack])), pair(weight)
		a, b, c, d = a+w*(eight&lowBytes), b+w*(eight>>8&lowBytes), c+w*(eight>>16&lowBytes), d+w*(eight>>24&lowBytes)
	}
	return a, b, c, d
}

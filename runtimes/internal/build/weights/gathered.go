package weights

import (
	"cmp"
	"io"
	"slices"
)

// Elements up to maxGap bytes apart share one read, of at most maxStretch bytes.
const (
	maxGap     = 4 << 10
	maxStretch = 1 << 20
)

// gathered is the bytes of a view that is not row-major, as if it were.
type gathered struct {
	file  io.ReaderAt
	start int64
	view  *view
	width int
}

// move takes an element from its place in the storage to its place in a read.
type move struct{ from, to int }

// ReadAt takes whole elements.
func (g *gathered) ReadAt(data []byte, offset int64) (int, error) {
	moves := make([]move, len(data)/g.width)
	for i := range moves {
		moves[i] = move{g.place(int(offset)/g.width + i), i * g.width}
	}
	slices.SortFunc(moves, func(a, b move) int { return cmp.Compare(a.from, b.from) })
	var stretch []byte
	for len(moves) > 0 {
		first, n := moves[0].from, 1
		for n < len(moves) && moves[n].from-moves[n-1].from <= maxGap && moves[n].from-first < maxStretch {
			n++
		}
		size := moves[n-1].from + g.width - first
		stretch = slices.Grow(stretch[:0], size)[:size]
		if _, err := g.file.ReadAt(stretch, g.start+int64(first)); err != nil {
			return 0, err
		}
		for _, m := range moves[:n] {
			copy(data[m.to:], stretch[m.from-first:][:g.width])
		}
		moves = moves[n:]
	}
	return len(data), nil
}

// place is the byte at which the storage has the element of this index.
func (g *gathered) place(index int) (place int) {
	for axis, dim := range slices.Backward(g.view.shape) {
		place += index % dim * g.view.strides[axis] * g.width
		index /= dim
	}
	return place
}

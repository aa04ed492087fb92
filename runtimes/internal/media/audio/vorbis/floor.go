package vorbis

import (
	"cmp"
	"math"
	"slices"
)

// floor is the coding of a spectrum's outline, as straight lines between posts on a scale of decibels.
type floor struct {
	partitions []*floorClass
	multiplier int
	// posts are in the order of a packet, and byX has their indices from left to right.
	posts []post
	byX   []int
}

type floorClass struct {
	posts, choiceBits int
	choices           *codebook
	// books has nil for a post that is left as predicted.
	books []*codebook
}

// post's height is predicted from its nearest earlier posts on each side.
type post struct{ x, left, right int }

const maxPosts = 65

// outline has each post's height, and whether a line ends there.
type outline struct {
	heights [maxPosts]int
	isUsed  [maxPosts]bool
}

var amplitudes = func() (table [256]float32) {
	const faintest = 1.0649863e-07
	for i := range table {
		table[i] = float32(math.Pow(faintest, float64(255-i)/255))
	}
	return table
}()

func (s *setup) floor() *floor {
	f := &floor{}
	if s.read(16) != 1 {
		s.unsupported("a floor that is not of type 1")
		return f
	}
	var classes []*floorClass
	for range s.read(5) {
		index := s.read(4)
		for len(classes) <= index {
			classes = append(classes, &floorClass{})
		}
		f.partitions = append(f.partitions, classes[index])
	}
	for _, class := range classes {
		if class.posts, class.choiceBits = s.read(3)+1, s.read(2); class.choiceBits > 0 {
			class.choices = s.book()
		}
		class.books = make([]*codebook, 1<<class.choiceBits)
		for i := range class.books {
			if number := s.read(8); number > 0 {
				class.books[i] = pick(s, s.books, number-1)
			}
		}
	}
	f.multiplier = s.read(2) + 1
	width := s.read(4)
	f.posts, f.byX = []post{{x: 0}, {x: 1 << width}}, []int{0, 1}
	for _, class := range f.partitions {
		for range class.posts {
			x := s.read(width)
			at, isTaken := slices.BinarySearchFunc(f.byX, x, func(i, x int) int { return cmp.Compare(f.posts[i].x, x) })
			if !s.require(!isTaken && len(f.posts) < maxPosts, "floor") {
				return f
			}
			f.posts = append(f.posts, post{x, f.byX[at-1], f.byX[at]})
			f.byX = slices.Insert(f.byX, at, len(f.posts)-1)
		}
	}
	return f
}

// read is false for a channel that is silent in this packet.
func (f *floor) read(r *bitReader, o *outline) bool {
	if !r.flag() {
		return false
	}
	top := [...]int{256, 128, 86, 64}[f.multiplier-1]
	*o = outline{heights: [maxPosts]int{r.upTo(top - 1), r.upTo(top - 1)}, isUsed: [maxPosts]bool{true, true}}
	i := 2
	for _, class := range f.partitions {
		var choices int
		if class.choices != nil {
			choices = class.choices.entry(r)
		}
		for range class.posts {
			p := f.posts[i]
			o.heights[i] = f.between(p.left, p.right, p.x, o.heights[p.left], o.heights[p.right])
			if book := class.books[choices%len(class.books)]; book != nil {
				if code := book.entry(r); code != 0 {
					o.heights[i] = corrected(o.heights[i], code, top)
					o.isUsed[p.left], o.isUsed[p.right], o.isUsed[i] = true, true, true
				}
			}
			i, choices = i+1, choices>>class.choiceBits
		}
	}
	return !r.spent
}

// corrected reads codes as steps down and up by turns, and then to the side that has room left.
func corrected(predicted, code, top int) int {
	switch above := top - predicted; {
	case code < 2*min(above, predicted) && code%2 == 1:
		return predicted - (code+1)/2
	case code < 2*min(above, predicted):
		return predicted + code/2
	case above > predicted:
		return code
	default:
		return top - 1 - code
	}
}

func (f *floor) between(left, right, x, from, to int) int {
	return from + (to-from)*(x-f.posts[left].x)/(f.posts[right].x-f.posts[left].x)
}

// addShaped adds to sum the product of an outline and a residue.
func (f *floor) addShaped(sum []float64, o *outline, residue []float32) {
	x, left := 0, 0
	for _, right := range f.byX[1:] {
		if !o.isUsed[right] {
			continue
		}
		for ; x < min(f.posts[right].x, len(sum)); x++ {
			sum[x] += float64(residue[x] * amplitudes[uint8(f.between(left, right, x, o.heights[left]*f.multiplier, o.heights[right]*f.multiplier))])
		}
		left = right
	}
	for ; x < len(sum); x++ {
		sum[x] += float64(residue[x] * amplitudes[uint8(o.heights[left]*f.multiplier)])
	}
}

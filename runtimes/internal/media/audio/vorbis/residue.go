package vorbis

import "slices"

const passes = 8

// The ways in which a residue's values are laid out.
const (
	strided = iota
	consecutive
	acrossChannels
)

// residue is the coding of a spectrum's detail. Each partition has a class, whose books add to it in turn.
type residue struct {
	layout, begin, end, partition int
	classBook                     *codebook
	books                         [][passes]*codebook

	// These are kept from one packet to the next.
	classes []uint8
	joined  []float32
}

func (s *setup) residue() *residue {
	r := &residue{layout: s.read(16), begin: s.read(24), end: s.read(24), partition: s.read(24) + 1}
	r.books, r.classBook = make([][passes]*codebook, s.read(6)+1), s.book()
	s.require(r.layout <= acrossChannels && r.classBook.width > 0, "residue")
	used := make([]int, len(r.books))
	for class := range used {
		if used[class] = s.read(3); s.flag() {
			used[class] |= s.read(5) << 3
		}
	}
	for class := range used {
		for pass := range passes {
			if used[class]>>pass&1 == 1 {
				r.books[class][pass] = s.book()
				s.require(r.books[class][pass].vectors != nil, "residue")
			}
		}
	}
	return r
}

// read fills the spectra, which are zero, of a submap's channels.
func (r *residue) read(in *bitReader, channels []*channel) {
	var spectra [][]float32
	for _, c := range channels {
		if c.hasResidue {
			spectra = append(spectra, c.residue)
		}
	}
	if r.layout != acrossChannels || len(spectra) == 0 {
		r.readApart(in, spectra)
		return
	}
	r.joined = zeros(r.joined, len(channels)*len(spectra[0]))
	r.readApart(in, [][]float32{r.joined})
	for i, c := range channels {
		for x := range c.residue {
			c.residue[x] = r.joined[x*len(channels)+i]
		}
	}
}

func zeros[T any](buffer []T, length int) []T {
	buffer = slices.Grow(buffer[:0], length)[:length]
	clear(buffer)
	return buffer
}

// readApart keeps what it has if the packet ends early, as an encoder may make it.
func (r *residue) readApart(in *bitReader, spectra [][]float32) {
	if len(spectra) == 0 {
		return
	}
	count, group := max(0, min(r.end, len(spectra[0]))-r.begin)/r.partition, r.classBook.width
	r.classes = zeros(r.classes, count*len(spectra))
	for pass := range passes {
		for p := 0; p < count && !in.spent; p++ {
			if pass == 0 && p%group == 0 {
				for c := range spectra {
					r.readClasses(in, r.classes[c*count:][p:min(p+group, count)])
				}
			}
			for c, spectrum := range spectra {
				if book := r.books[r.classes[c*count+p]][pass]; book != nil {
					r.add(in, book, spectrum[r.begin+p*r.partition:][:r.partition])
				}
			}
		}
	}
}

// readClasses takes the leading digits of one entry.
func (r *residue) readClasses(in *bitReader, classes []uint8) {
	digits := r.classBook.entry(in)
	for i := r.classBook.width - 1; i >= 0 && digits > 0 && len(r.books) > 1; i, digits = i-1, digits/len(r.books) {
		if i < len(classes) {
			classes[i] = uint8(digits % len(r.books))
		}
	}
}

func (r *residue) add(in *bitReader, book *codebook, partition []float32) {
	count, step, stride := (len(partition)+book.width-1)/book.width, book.width, 1
	if r.layout == strided {
		count = len(partition) / book.width
		step, stride = 1, count
	}
	for v := range count {
		for i, value := range book.vector(in) {
			at := v*step + i*stride
			if at >= len(partition) {
				break
			}
			partition[at] += value
		}
	}
}

package vorbis

import "math/bits"

// bitReader takes a packet's fields, lowest bit first. Past the end it gives zeros.
type bitReader struct {
	packet []byte
	at     int
	// spent says that the packet has ended, or had a code that means nothing.
	spent bool
}

func (r *bitReader) bit() int {
	if r.at >= 8*len(r.packet) {
		r.spent = true
		return 0
	}
	bit := r.packet[r.at>>3] >> (r.at & 7) & 1
	r.at++
	return int(bit)
}

func (r *bitReader) flag() bool { return r.bit() == 1 }

func (r *bitReader) read(width int) (value int) {
	for i := range width {
		value |= r.bit() << i
	}
	return value
}

// upTo reads a field that is just wide enough for most.
func (r *bitReader) upTo(most int) int { return r.read(bits.Len(uint(most))) }

// Package vorbis decodes the packets of Vorbis I to the mean of their channels. What a
// header can make it allocate is bounded, and it costs one transform for all channels.
package vorbis

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

const (
	maxChannels = 8
	// maxBookWords is several times what encoders need.
	maxBookWords = 1 << 21
)

// Decoder takes one stream's packets in order.
type Decoder struct {
	// Rate is in samples a second.
	Rate int

	modes      []mode
	transforms [2]*transform
	channels   []channel

	sum []float64
	// tail is the last block's right half.
	left, right, tail, out []float32
}

// channel is what one packet says of it.
type channel struct {
	floor                *floor
	outline              outline
	hasFloor, hasResidue bool
	residue              []float32
}

// Identifies reports whether a stream that starts with the packet is Vorbis.
func Identifies(packet []byte) bool { return bytes.HasPrefix(packet, []byte("\x01vorbis")) }

// NewDecoder takes the first and third packets. The error is [errors.ErrUnsupported] for a kind that no common encoder writes.
func NewDecoder(identification, codebooks []byte) (_ *Decoder, err error) {
	codebooks, isSetup := bytes.CutPrefix(codebooks, []byte("\x05vorbis"))
	if !isSetup || !Identifies(identification) {
		return nil, errors.New("a header is missing")
	}
	r := bitReader{packet: identification[7:]}
	version, channels, d := r.read(32), r.read(8), &Decoder{Rate: r.read(32)}
	r.at += 3 * 32 // Its bit rates.
	short, long := 1<<r.read(4), 1<<r.read(4)
	if version != 0 || channels == 0 || short < 64 || short > long || long > 8192 || !r.flag() {
		return nil, errors.New("its first header is bad")
	}
	if channels > maxChannels {
		return nil, fmt.Errorf("%d channels: %w", channels, errors.ErrUnsupported)
	}
	s := setup{bitReader: bitReader{packet: codebooks}, channels: channels, room: maxBookWords}
	if d.modes, err = s.modes(); err != nil {
		return nil, err
	}
	d.transforms, d.channels = [2]*transform{newTransform(short / 2), newTransform(long / 2)}, make([]channel, channels)
	return d, nil
}

// Decode gives the samples that a packet completes, which last until the next call.
func (d *Decoder) Decode(packet []byte) ([]float32, error) {
	if len(packet) == 0 {
		return nil, nil
	}
	r := &bitReader{packet: packet}
	isHeader, index := r.flag(), r.upTo(len(d.modes)-1)
	if isHeader || index >= len(d.modes) {
		return nil, errors.New("a packet is not one of sound")
	}
	m := d.modes[index]
	r.read(2 * m.size) // The sizes of a long block's neighbours, which overlap sees for itself.
	size := len(d.transforms[m.size].slope)
	d.readChannels(r, m.mapping, size)
	d.sum, d.left, d.right = zeros(d.sum, size), zeros(d.left, size), zeros(d.right, size)
	for i := range d.channels {
		if c := &d.channels[i]; c.hasFloor {
			c.floor.addShaped(d.sum, &c.outline, c.residue)
		}
	}
	for x := range d.sum {
		d.sum[x] /= float64(len(d.channels))
	}
	d.transforms[m.size].invert(d.sum, d.left, d.right)
	if d.out = d.out[:0]; d.tail != nil {
		d.overlap()
	}
	d.tail, d.right = d.right, d.tail
	return d.out, nil
}

func (d *Decoder) readChannels(r *bitReader, m *mapping, size int) {
	for _, s := range m.submaps {
		for _, i := range s.channels {
			d.channels[i].floor = s.floor
		}
	}
	for i := range d.channels {
		c := &d.channels[i]
		c.hasFloor = c.floor.read(r, &c.outline)
		c.hasResidue, c.residue = c.hasFloor, zeros(c.residue, size)
	}
	for _, pair := range m.couplings {
		if a, b := &d.channels[pair[0]], &d.channels[pair[1]]; a.hasResidue || b.hasResidue {
			a.hasResidue, b.hasResidue = true, true
		}
	}
	for _, s := range m.submaps {
		channels := make([]*channel, 0, maxChannels)
		for _, i := range s.channels {
			channels = append(channels, &d.channels[i])
		}
		s.residue.read(r, channels)
	}
	for _, pair := range slices.Backward(m.couplings) {
		uncouple(d.channels[pair[0]].residue, d.channels[pair[1]].residue)
	}
}

// uncouple turns magnitudes and angles back into two channels.
func uncouple(magnitudes, angles []float32) {
	for x, magnitude := range magnitudes {
		difference := angles[x]
		if magnitude <= 0 {
			difference = -difference
		}
		if angles[x] > 0 {
			angles[x] = magnitude - difference
		} else {
			magnitudes[x], angles[x] = magnitude+difference, magnitude
		}
	}
}

// overlap fades from the tail into the left half, over the shorter of them, which is centred on the longer.
func (d *Decoder) overlap() {
	slope := d.transforms[0].slope
	if min(len(d.tail), len(d.left)) > len(slope) {
		slope = d.transforms[1].slope
	}
	fading, rising := (len(d.tail)-len(slope))/2, (len(d.left)-len(slope))/2
	d.out = append(d.out, d.tail[:fading]...)
	for i, weight := range slope {
		d.out = append(d.out, d.tail[fading+i]*slope[len(slope)-1-i]+d.left[rising+i]*weight)
	}
	d.out = append(d.out, d.left[rising+len(slope):]...)
}

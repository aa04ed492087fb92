package audio

import (
	"bytes"
	"errors"
	"math"
	"math/bits"
	"slices"

	"github.com/jfreymuth/vorbis"
)

// These are well above what encoders write.
const maxVorbisChannels, maxSetupBytes, maxBookWidth, maxBookWords, maxFloorPosts = 8, 1 << 18, 32, 1 << 21, 65

func isVorbis(packet []byte) bool { return bytes.HasPrefix(packet, []byte("\x01vorbis")) }

// newVorbisDecoder takes the first and third headers. The library trusts them, and a few
// bytes there could have it take gigabytes or loop for ever. It never sees the comments.
func newVorbisDecoder(identification, setup []byte) (*vorbis.Decoder, error) {
	bad, d := errors.New("a header is not valid"), &vorbis.Decoder{}
	if !isVorbis(identification) || d.ReadHeader(identification) != nil || !bytes.HasPrefix(setup, []byte("\x05vorbis")) {
		return nil, bad
	}
	if short, long := identification[28]&15, identification[28]>>4; d.Channels() == 0 || short < 6 || short > long || long > 13 {
		return nil, bad
	}
	s := &vorbisSetup{packet: setup[7:], room: maxBookWords}
	switch isPlain := len(setup) <= maxSetupBytes && s.all(8, s.codebook) && s.all(6, s.transform) && s.all(6, s.floor) && s.all(6, s.residue); {
	case s.at > 8*len(s.packet):
		return nil, bad
	case !isPlain || d.Channels() > maxVorbisChannels:
		return nil, foreignError("Vorbis with over 8 channels or of a rare kind")
	case d.ReadHeader(slices.Concat(setup[:7], s.packet)) != nil:
		return nil, bad
	}
	return d, nil
}

// vorbisSetup passes over the parts of a setup header. Each method reports whether the library can be given its part.
type vorbisSetup struct {
	packet []byte
	at     int
	// room is the memory that codebooks may still take, in words.
	room int
}

// read takes a field, lowest bit first. Past the end it gives zeros.
func (s *vorbisSetup) read(width int) (value int) {
	for i := range width {
		if s.at/8 < len(s.packet) {
			value |= int(s.packet[s.at/8]>>(s.at%8)&1) << i
		}
		s.at++
	}
	return value
}

func (s *vorbisSetup) insertZeros(count int) {
	longer := make([]byte, len(s.packet)+count/8+1)
	for from := range 8 * len(s.packet) {
		to := from
		if from >= s.at {
			to += count
		}
		longer[to/8] |= s.packet[from/8] >> (from % 8) & 1 << (to % 8)
	}
	s.packet = longer
}

func (s *vorbisSetup) all(countWidth int, part func() bool) bool {
	for range s.read(countWidth) + 1 {
		if !part() {
			return false
		}
	}
	return true
}

func (s *vorbisSetup) codebook() bool {
	s.at += 24
	width, entries := s.read(16), s.read(24)
	if s.room -= entries * (3 + 2*width); s.room < 0 || entries < 2 || width < 1 || width > maxBookWidth || !s.hasCodes(entries) {
		return false
	}
	count, lookup := entries*width, s.read(4)
	if lookup == 0 {
		return true
	}
	if lookup == 1 {
		// The library takes the root in this way, which may round down too far.
		count = int(math.Pow(float64(entries), 1/float64(width)))
		if math.Pow(float64(count+1), float64(width)) <= float64(entries) {
			return false
		}
	}
	s.at += 64
	levelWidth := s.read(4) + 1
	s.at += 1 + count*levelWidth
	return true
}

// hasCodes passes over their lengths. The search of a book with none would never end.
func (s *vorbisSetup) hasCodes(entries int) (found bool) {
	if isOrdered := s.read(1) == 1; isOrdered {
		for length := s.read(5) + 1; entries > 0 && length <= 32; length++ {
			entries -= s.read(bits.Len(uint(entries)))
		}
		return entries == 0
	}
	isSparse := s.read(1) == 1
	for range entries {
		if !isSparse || s.read(1) == 1 {
			s.at, found = s.at+5, true
		}
	}
	return found
}

func (s *vorbisSetup) transform() bool { return s.read(16) == 0 }

// floor refuses type 0, which only the first encoders wrote, and the library gets wrong.
func (s *vorbisSetup) floor() bool {
	if s.read(16) != 1 {
		return false
	}
	var uses [16]int
	var last, posts int
	for range s.read(5) {
		class := s.read(4)
		uses[class], last = uses[class]+1, max(last, class)
	}
	if uses[last] == 0 { // The bass channel of surround sound has no class, but the library always reads one.
		s.insertZeros(3 + 2 + 8)
	}
	for _, count := range uses[:last+1] {
		posts += count * (s.read(3) + 1)
		choiceBits := s.read(2)
		s.at += 8 * (min(choiceBits, 1) + 1<<choiceBits)
	}
	s.at += 2
	postWidth := s.read(4)
	s.at += posts * postWidth
	return posts+2 <= maxFloorPosts
}

func (s *vorbisSetup) residue() bool {
	s.at += 16
	begin, end := s.read(24), s.read(24)
	s.at += 24
	classes, books := s.read(6)+1, 0
	s.at += 8
	for range classes {
		if books += bits.OnesCount(uint(s.read(3))); s.read(1) == 1 {
			books += bits.OnesCount(uint(s.read(5)))
		}
	}
	s.at += 8 * books
	return begin <= end
}

package audio

import (
	"bytes"
	"encoding/binary"
	"errors"
)

// mp3Frame is one of Layer III, with its header.
type mp3Frame []byte

// The versions of MPEG, as a header numbers them.
const mpeg25, mpeg2, mpeg1 = 0, 2, 3

var (
	// By a header's index, in kilobits a second.
	mpeg1Bitrates = [16]int{0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320}
	mpeg2Bitrates = [16]int{0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160}
	// By version and index.
	mp3Rates = [4][4]int{mpeg25: {11025, 12000, 8000}, mpeg2: {22050, 24000, 16000}, mpeg1: {44100, 48000, 32000}}
)

func (f mp3Frame) version() int { return int(f[1] >> 3 & 3) }
func (f mp3Frame) rate() int    { return mp3Rates[f.version()][f[2]>>2&3] }
func (f mp3Frame) isMono() bool { return f[3]>>6 == 3 }

func (f mp3Frame) samples() int {
	if f.version() == mpeg1 {
		return 1152
	}
	return 576
}

// size is what the header says, or 0 if there is no header of Layer III with a bit rate.
func (f mp3Frame) size() int {
	if len(f) < 4 || f[0] != 0xff || f[1]&0xe6 != 0xe2 || f.rate() == 0 {
		return 0
	}
	bitrate := mpeg2Bitrates[f[2]>>4]
	if f.version() == mpeg1 {
		bitrate = mpeg1Bitrates[f[2]>>4]
	}
	if bitrate == 0 {
		return 0
	}
	return f.samples()*125*bitrate/f.rate() + int(f[2]>>1&1)
}

// parts follow the header and any checksum. A frame's sound starts in the data of earlier ones, as far back as side says.
func (f mp3Frame) parts() (side, data []byte) {
	rest, size := f[6-2*(f[1]&1):], 17
	if f.version() == mpeg1 && !f.isMono() {
		size = 32
	} else if f.version() != mpeg1 && f.isMono() {
		size = 9
	}
	return rest[:size], rest[size:]
}

// mp3Summary is what an encoder may put in a first frame that has no sound.
type mp3Summary struct {
	frames int
	// The encoder and the decoder add so many samples before and after the sound.
	before, after int
}

func (f mp3Frame) summary() (s mp3Summary, found bool) {
	const decoderDelay = 529
	_, data := f.parts()
	if len(data) < 12 || !bytes.HasPrefix(data, []byte("Xing")) && !bytes.HasPrefix(data, []byte("Info")) {
		return s, false
	}
	fields, at := data[7], 8
	if fields&1 != 0 {
		s.frames = int(binary.BigEndian.Uint32(data[at:]))
	}
	for i, size := range []int{4, 4, 100, 4} {
		at += size * int(fields>>i&1)
	}
	if lame := data[min(at, len(data)):]; len(lame) >= 24 && lame[0] == 'L' { // LAME, or ffmpeg's Lavf and Lavc.
		gaps := int(binary.BigEndian.Uint32(lame[20:]))
		s.before, s.after = gaps>>12&0xfff+decoderDelay, max(0, gaps&0xfff-decoderDelay)
	}
	return s, true
}

// skipTags passes over ID3's and APE's, and padding.
func skipTags(file []byte) []byte {
	for {
		var size int
		switch file = bytes.TrimLeft(file, "\x00"); {
		case len(file) >= 10 && bytes.HasPrefix(file, []byte("ID3")):
			size = 10 + 10*int(file[5]>>4&1) + int(file[6])<<21 + int(file[7])<<14 + int(file[8])<<7 + int(file[9])
		case bytes.HasPrefix(file, []byte("TAG")):
			size = 128
		case len(file) >= 16 && bytes.HasPrefix(file, []byte("APETAGEX")):
			size = 32 + int(little.Uint32(file[12:]))
		default:
			return file
		}
		file = file[min(size, len(file)):]
	}
}

// nextMP3Frame is nil at what is not a whole frame.
func nextMP3Frame(file []byte) (_ mp3Frame, rest []byte) {
	file = skipTags(file)
	size := mp3Frame(file).size()
	if size == 0 || size > len(file) {
		return nil, file
	}
	return file[:size], file[size:]
}

// countMP3Frames lets a file end in part of a frame, as a recorded broadcast does, but have no gap.
func countMP3Frames(file []byte, rate int) (count int, err error) {
	f, rest := nextMP3Frame(file)
	for ; f != nil; f, rest = nextMP3Frame(rest) {
		if count++; f.rate() != rate {
			return 0, foreignError("MP3 whose rate changes")
		}
	}
	for at := range rest {
		if f := mp3Frame(rest[at:]); f.size() > 0 && f.rate() == rate && f[min(f.size(), len(f)):].size() > 0 {
			return 0, errors.New("it has a gap between two frames")
		}
	}
	return count, nil
}

package audio

import (
	"bytes"
	"errors"
	"hash/crc32"
	"iter"
	"math/bits"
	"slices"

	"github.com/jfreymuth/vorbis"
)

const oggHeader, oggStart = 27, "OggS\x00"

// oggPage holds pieces of packets. One that is shorter than 255 bytes ends its packet.
type oggPage struct {
	whole, sizes, body []byte
}

// granule counts the samples up to the page's last whole packet, or is -1.
func (p oggPage) granule() int64 { return int64(little.Uint64(p.whole[6:])) }
func (p oggPage) stream() uint32 { return little.Uint32(p.whole[14:]) }

// oggPages stops at what is not a whole page.
func oggPages(file []byte) iter.Seq[oggPage] {
	return func(yield func(oggPage) bool) {
		for rest := file; len(rest) >= oggHeader && bytes.HasPrefix(rest, []byte(oggStart)); {
			start := oggHeader + int(rest[oggHeader-1])
			sizes, end := rest[oggHeader:min(start, len(rest))], start
			for _, size := range sizes {
				end += int(size)
			}
			if end > len(rest) || !yield(oggPage{rest[:end], sizes, rest[start:end]}) {
				return
			}
			rest = rest[end:]
		}
	}
}

// checksum is IEEE's with every bit in the other order, from 0, over a page whose own is 0.
func (p oggPage) checksum() uint32 {
	mirrored := slices.Clone(p.whole)
	clear(mirrored[22:26])
	for i, b := range mirrored {
		mirrored[i] = bits.Reverse8(b)
	}
	return bits.Reverse32(^crc32.Update(^uint32(0), crc32.IEEETable, mirrored))
}

// oggPackets says of each packet whether it ends the stream. It reuses their memory.
func oggPackets(file []byte) iter.Seq2[[]byte, bool] {
	return func(yield func([]byte, bool) bool) {
		var packet []byte
		for page := range oggPages(file) {
			for i, size := range page.sizes {
				if packet, page.body = append(packet, page.body[:size]...), page.body[size:]; size < 255 {
					if !yield(packet, page.isLast() && i == len(page.sizes)-1) {
						return
					}
					packet = packet[:0]
				}
			}
		}
	}
}

func (p oggPage) isLast() bool { return p.whole[5]&4 != 0 }

// checkOgg gives the first and last positions. A broadcast's do not start from 0.
func checkOgg(file []byte) (first, last int64, err error) {
	var previous oggPage
	rest := file
	for page := range oggPages(file) {
		switch {
		case page.checksum() != little.Uint32(page.whole[22:]):
			return 0, 0, errors.New("a page's checksum is wrong")
		case previous.whole == nil && !isVorbis(page.body):
			return 0, 0, foreignError("Ogg with Opus or another codec than Vorbis")
		case previous.whole != nil && (page.stream() != previous.stream() || previous.isLast()):
			return 0, 0, foreignError("Ogg with several streams")
		}
		if last = max(last, page.granule()); first == 0 {
			first = last
		}
		previous, rest = page, rest[len(page.whole):]
	}
	if len(rest) > 0 && (previous.whole == nil || !previous.isLast()) { // A tag may follow the last page.
		return 0, 0, errCutShort
	}
	return first, last, nil
}

// decodeOgg reads the pages itself, so that the headers are checked before the library gets them.
func decodeOgg(file []byte, out *track) error {
	first, last, err := checkOgg(file)
	if err != nil {
		return err
	}
	var headers [][]byte
	var decoder *vorbis.Decoder
	var buffer []float32
	for packet, isLast := range oggPackets(file) {
		switch {
		case len(headers) < 2:
			headers = append(headers, slices.Clone(packet))
		case decoder == nil:
			if decoder, err = newVorbisDecoder(headers[0], packet); err == nil {
				buffer, err = make([]float32, decoder.BufferSize()), out.expect(decoder.SampleRate(), last-first)
			}
		case len(packet) > 0:
			var block []float32
			if block, err = decoder.DecodeInto(packet, buffer); err != nil {
				return errBadFrame
			}
			if block = mixDown(block, decoder.Channels()); isLast {
				block = block[:min(max(0, last-out.frames), int64(len(block)))]
			}
			err = out.write(block)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mixDown averages interleaved channels in place.
func mixDown(block []float32, channels int) []float32 {
	for i := range len(block) / channels {
		var sum float32
		for _, sample := range block[i*channels:][:channels] {
			sum += sample
		}
		block[i] = sum / float32(channels)
	}
	return block[:len(block)/channels]
}

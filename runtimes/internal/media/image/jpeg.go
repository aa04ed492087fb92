package image

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/jpeg"
	"iter"
)

const markerProgressive, markerScan, markerAdobe = 0xc2, 0xda, 0xee

// segments gives each of a JPEG's markers, and the rest of the file from its payload on. It passes over
// the payloads, and stops at the picture's end, since those and what follows may hold any bytes.
func segments(file []byte) iter.Seq2[byte, []byte] {
	const stuffed, firstRestart, start, end, fill = 0x00, 0xd0, 0xd8, 0xd9, 0xff
	return func(yield func(byte, []byte) bool) {
		for i := 0; i+4 <= len(file); {
			switch marker := file[i+1]; {
			case file[i] != fill || marker == stuffed || marker == fill || marker >= firstRestart && marker <= start:
				i++
			case marker == end || !yield(marker, file[i+4:]):
				return
			default:
				i += 2 + int(binary.BigEndian.Uint16(file[i+2:]))
			}
		}
	}
}

// decodeInks reads a JPEG of four channels. Photoshop stores three of them as luma and chroma,
// which Go would convert in its own way, so it is told that they are plain inks.
func decodeInks(file []byte) (image.Image, error) {
	const transformAt = 11
	file, hasLuma := bytes.Clone(file), false
	for marker, payload := range segments(file) {
		if marker == markerAdobe && len(payload) > transformAt && bytes.HasPrefix(payload, []byte("Adobe")) {
			hasLuma, payload[transformAt] = payload[transformAt] != 0, 0
		}
	}
	decoded, err := jpeg.Decode(bytes.NewReader(file))
	if inks, isCMYK := decoded.(*image.CMYK); isCMYK && hasLuma {
		for i := 0; i < len(inks.Pix); i += 4 {
			pixel := inks.Pix[i:]
			fromFullRange(pixel, []byte{^pixel[0]}, []byte{^pixel[1]}, []byte{^pixel[2]})
		}
	}
	return decoded, err
}

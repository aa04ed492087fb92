package audio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

var little = binary.LittleEndian

// encoding is a WAVE format's tag, and the bytes of one sample.
type encoding struct{ tag, width int }

const tagPCM, tagFloat, tagALaw, tagMuLaw, tagExtensible = 1, 3, 6, 7, 0xfffe

// sampleReaders scale to ±1. Integers of fewer bits than their width fill its top.
var sampleReaders = map[encoding]func([]byte) float32{
	{tagPCM, 1}:   func(b []byte) float32 { return (float32(b[0]) - 128) / (1 << 7) },
	{tagPCM, 2}:   func(b []byte) float32 { return float32(int16(little.Uint16(b))) / (1 << 15) },
	{tagPCM, 3}:   func(b []byte) float32 { return float32(int32(int8(b[2]))<<16|int32(little.Uint16(b))) / (1 << 23) },
	{tagPCM, 4}:   func(b []byte) float32 { return float32(int32(little.Uint32(b))) / (1 << 31) },
	{tagFloat, 4}: func(b []byte) float32 { return math.Float32frombits(little.Uint32(b)) },
	{tagFloat, 8}: func(b []byte) float32 { return float32(math.Float64frombits(little.Uint64(b))) },
	{tagALaw, 1}:  func(b []byte) float32 { return aLaw(b[0] ^ 0x55) },
	{tagMuLaw, 1}: func(b []byte) float32 { return muLaw(^b[0]) },
}

// aLaw and muLaw expand G.711's sign, three bits of exponent and four of mantissa.
func aLaw(code byte) float32 {
	size := int(code&15)<<4 + 8
	if exponent := code >> 4 & 7; exponent > 0 {
		size = (size + 256) << (exponent - 1)
	}
	return float32(size*(2*int(code>>7)-1)) / (1 << 15)
}

func muLaw(code byte) float32 {
	const bias = 132
	size := (int(code&15)<<3+bias)<<(code>>4&7) - bias
	return float32(size*(1-2*int(code>>7))) / (1 << 15)
}

func decodeWAV(file []byte, out *track) error {
	header, data, err := wavChunks(file)
	if err != nil {
		return err
	}
	tag, channels, rate, bits := int(little.Uint16(header)), int(little.Uint16(header[2:])), int(little.Uint32(header[4:])), int(little.Uint16(header[14:]))
	if tag == tagExtensible && len(header) >= 26 {
		tag = int(little.Uint16(header[24:]))
	}
	if channels == 0 {
		return errors.New("it has no channels")
	}
	width := (bits + 7) / 8
	read, stride := sampleReaders[encoding{tag, width}], width*channels
	if read == nil || int(little.Uint16(header[12:])) > stride {
		return foreignError(fmt.Sprintf("WAV of format %#x with %d bits", tag, bits))
	}
	if err := out.expect(rate, int64(len(data)/stride)); err != nil {
		return err
	}
	return writePCM(data, read, width, channels, out)
}

// writePCM leaves out part of a frame at the end.
func writePCM(data []byte, read func([]byte) float32, width, channels int, out *track) error {
	mono, stride := make([]float32, blockFrames), width*channels
	for block := range slices.Chunk(data, blockFrames*stride) {
		mono = mono[:len(block)/stride]
		for i := range mono {
			var sum float32
			for at := i * stride; at < (i+1)*stride; at += width {
				sum += read(block[at:])
			}
			mono[i] = sum / float32(channels)
		}
		if err := out.write(mono); err != nil {
			return err
		}
	}
	return nil
}

// wavChunks finds the format, of at least 16 bytes, and the samples.
func wavChunks(file []byte) (header, data []byte, err error) {
	// A program that writes to a pipe cannot go back to its header, and puts there 0 or a size above this.
	const unknownSize = 1 << 30
	for rest := file[12:]; len(rest) >= 8; {
		name, size, body := string(rest[:4]), int64(little.Uint32(rest[4:])), rest[8:]
		chunk := body[:min(size, int64(len(body)))]
		switch {
		case name == "fmt ":
			header = chunk
		case name != "data":
		case len(header) < 16:
			return nil, nil, errors.New("no format comes before its samples")
		case size == 0 && int(little.Uint32(file[4:])) != len(file)-8:
			return header, body, nil
		case size > int64(len(file)) && size < unknownSize: // Some writers count the header too.
			return nil, nil, errCutShort
		case mayHoldSound(body[len(chunk):]):
			return nil, nil, errGoesOn
		default:
			return header, chunk, nil
		}
		rest = body[min(size+size%2, int64(len(body))):]
	}
	return nil, nil, errCutShort
}

// mayHoldSound reports whether more follows the samples than other chunks, tags and a few stray bytes.
func mayHoldSound(rest []byte) bool {
	const mostStrayBytes = 4096
	for {
		if rest = bytes.TrimLeft(rest, "\x00"); len(rest) <= mostStrayBytes { // Zeros pad a chunk.
			return false
		}
		name, size := rest[:4], int64(little.Uint32(rest[4:]))
		isName := !bytes.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' })
		if isName && string(name) != "RIFF" && size <= int64(len(rest)-8) {
			rest = rest[8+size:]
		} else if after := skipTags(rest); len(after) < len(rest) {
			rest = after
		} else {
			return true
		}
	}
}

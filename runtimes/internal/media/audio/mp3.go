package audio

import (
	"bytes"
	"io"

	"github.com/hajimehoshi/go-mp3"
)

// decodeMP3 hands the library one checked frame at a time, since it would take a tag or damage for sound.
func decodeMP3(file []byte, out *track) error {
	first, rest := nextMP3Frame(file)
	if first == nil {
		return errCutShort
	}
	if first.rate() == 8000 {
		return foreignError("MP3 at 8 kHz")
	}
	summary, hasSummary := first.summary()
	if hasSummary {
		file = rest
	}
	count, err := countMP3Frames(file, first.rate())
	if err != nil {
		return err
	} else if count < summary.frames-1 { // Some encoders count the summary too.
		return errCutShort
	}
	start, end := summary.before, count*first.samples()-summary.after
	if err := out.expect(first.rate(), int64(end-start)); err != nil || count == 0 {
		return err
	}
	// It always gives two channels of 16 bits.
	stereo, mono := make([]byte, 4*first.samples()), make([]float32, first.samples())
	decoder, err := mp3.NewDecoder(&mp3Feed{rest: file})
	for at := 0; at < end; at += len(mono) {
		if err == nil {
			_, err = io.ReadFull(decoder, stereo)
		}
		if err != nil {
			return errBadFrame
		}
		for i := range mono {
			mono[i] = (float32(int16(little.Uint16(stereo[4*i:]))) + float32(int16(little.Uint16(stereo[4*i+2:])))) / (1 << 16)
		}
		if err := out.write(mono[min(max(0, start-at), len(mono), end-at):min(end-at, len(mono))]); err != nil {
			return err
		}
	}
	return nil
}

// mp3Feed reads as a file's frames with nothing between them.
type mp3Feed struct {
	rest    []byte
	pending bytes.Buffer
	// reservoir has the latest data.
	reservoir []byte
}

func (m *mp3Feed) Read(into []byte) (int, error) {
	if m.pending.Len() == 0 {
		var f mp3Frame
		if f, m.rest = nextMP3Frame(m.rest); f != nil && f.version() != mpeg1 {
			f = m.widen(f)
		}
		m.pending.Write(f)
	}
	return m.pending.Read(into)
}

// widen copies a frame of the lower rates into one of the largest size, which ends with what the next
// one reaches back for. The library drops the last byte of some padded frames at 22.05 kHz. It also
// lacks MPEG 2.5, whose frames at 11.025 and 12 kHz are coded just as those at 16 kHz.
func (m *mp3Feed) widen(f mp3Frame) mp3Frame {
	const highestBitrate, at16kHz, reach = 14 << 4, 2 << 2, 255
	header := mp3Frame{f[0], f[1] | mpeg2<<3 | 1, highestBitrate | f[2]&(3<<2), f[3]}
	if f.version() == mpeg25 {
		header[2] = highestBitrate | at16kHz
	}
	wide := make(mp3Frame, header.size())
	copy(wide, header)
	side, data := f.parts()
	wideSide, wideData := wide.parts()
	copy(wideSide, side)
	copy(wideData, data)
	m.reservoir = append(m.reservoir[max(0, len(m.reservoir)-reach):], data...)
	if next, _ := nextMP3Frame(m.rest); next != nil {
		side, _ := next.parts()
		back := min(int(side[0]), len(m.reservoir))
		copy(wideData[len(wideData)-back:], m.reservoir[len(m.reservoir)-back:])
	}
	return wide
}

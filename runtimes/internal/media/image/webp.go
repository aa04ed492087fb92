package image

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"io"
	"slices"

	"golang.org/x/image/riff"
	"golang.org/x/image/webp"
)

func isAnimatedWebP(file []byte) bool {
	const flagsAt, animated = 20, 1 << 1
	return len(file) > flagsAt && string(file[8:16]) == "WEBPVP8X" && file[flagsAt]&animated != 0
}

// firstFrame shows an animation's start on a black canvas, as Pillow does. Go's decoder takes only a still file.
func firstFrame(file []byte, canvas image.Point) (raster, error) {
	const frameHeader = 16
	frame, err := findChunk(file[8:], "ANMF")
	if err != nil || len(frame) < frameHeader {
		return raster{}, errors.New("it has no whole frame")
	}
	// The header's last four bytes stand for the type with which a list of chunks starts.
	chunk := "VP8 "
	data, err := findChunk(frame[frameHeader-4:], chunk)
	if err != nil {
		chunk = "VP8L"
		if data, err = findChunk(frame[frameHeader-4:], chunk); err != nil {
			return raster{}, errors.New("its first frame has no picture")
		}
	}
	length := func(n int) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(n)) }
	still := slices.Concat([]byte("RIFF"), length(12+len(data)+len(data)%2), []byte("WEBP"+chunk), length(len(data)), data, []byte{0})
	halved := func(at int) int { return 2 * int(binary.LittleEndian.Uint32(frame[at:])&(1<<24-1)) }
	corner := image.Pt(halved(0), halved(3))
	if config, err := webp.DecodeConfig(bytes.NewReader(still)); err != nil || corner.X+config.Width > canvas.X || corner.Y+config.Height > canvas.Y {
		return raster{}, errors.New("its first frame does not fit its canvas")
	}
	decoded, err := webp.Decode(bytes.NewReader(still))
	if err != nil {
		return raster{}, err
	}
	r := newRaster(canvas.X, canvas.Y)
	r.paste(toRGB(decoded, "webp"), corner)
	return r, nil
}

func findChunk(list []byte, name string) ([]byte, error) {
	_, chunks, err := riff.NewListReader(uint32(len(list)), bytes.NewReader(list))
	for err == nil {
		id, _, data, next := chunks.Next()
		if err = next; err == nil && string(id[:]) == name {
			return io.ReadAll(data)
		}
	}
	return nil, err
}

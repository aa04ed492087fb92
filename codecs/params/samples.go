package params

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/quote"
)

// SampleRate is that of samples which come without one.
const SampleRate = 16000

// readSamples takes the object that transformers' pipeline does, or a row of datasets.
func readSamples(object map[string]any) (codecs.File, error) {
	list, _ := object["raw"].([]any)
	if list == nil {
		list, _ = object["array"].([]any)
	}
	rate, err := DecodeInteger(object["sampling_rate"])
	if err != nil || rate < 1 || len(list) == 0 || object["stride"] != nil {
		return nil, errors.New(`samples must be an object such as {"raw": [0.1, -0.2], "sampling_rate": 16000}`)
	}
	samples := make([]float32, len(list))
	for i, item := range list {
		sample, err := DecodeNumber(item)
		if err != nil {
			return nil, fmt.Errorf("sample %d must be a number, not %s", i, quote.Value(item))
		}
		samples[i] = float32(sample)
	}
	return Recording(samples, rate), nil
}

// Recording is a WAV file of one channel, so that hooks and models meet audio in one form only.
func Recording(samples []float32, rate int) codecs.File {
	const floats, width = 3, 4
	size := uint32(width * len(samples))
	file := make([]byte, 0, 44+size)
	for _, field := range []any{
		[]byte("RIFF"), 36 + size, []byte("WAVEfmt "), uint32(16), []uint16{floats, 1}, []uint32{uint32(rate), width * uint32(rate)},
		[]uint16{width, 8 * width}, []byte("data"), size, samples,
	} {
		file, _ = binary.Append(file, binary.LittleEndian, field) // Each has a fixed size.
	}
	return file
}

package audio

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACodebookThatWouldExhaustOrHangTheLibraryNeverReachesIt(t *testing.T) {
	var headers [][]byte
	for packet := range oggPackets(readFile(t, "mono.ogg")) {
		headers = append(headers, slices.Clone(packet))
	}
	_, err := newVorbisDecoder(headers[0], headers[2])
	require.NoError(t, err)
	// Each has the first book's width and entries, and then the start of its lengths.
	for fault, start := range map[string]string{
		"a terabyte of vectors": "\xff\xff\xff\xff\xff",
		"no entries":            "\x01\x00\x00\x00\x00",
		"no width":              "\x00\x00\x08\x00\x00",
		"no codes":              "\x01\x00\x02\x00\x00\x02",
		"lengths with no end":   "\x01\x00\x02\x00\x00\x7d\x00",
	} {
		setup := slices.Clone(headers[2])
		copy(setup[len("\x05vorbis.BCV"):], start)
		_, err := newVorbisDecoder(headers[0], setup)
		assert.ErrorContains(t, err, "of a rare kind", fault)
	}
}

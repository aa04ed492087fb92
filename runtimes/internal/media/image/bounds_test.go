package image

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"image"
	"image/png"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

// sharedStrips is a grey TIFF of one column, whose rows all name one pixel that follows so many empty blocks.
func sharedStrips(t *testing.T, rows, emptyBlocks uint32) []byte {
	var strip bytes.Buffer
	packer := zlib.NewWriter(&strip)
	for range emptyBlocks {
		require.NoError(t, packer.Flush())
	}
	_, err := packer.Write([]byte{7})
	require.NoError(t, err)
	require.NoError(t, packer.Close())

	const long, offsetsAt = 4, 8 + 2 + 8*12 + 4
	file := []byte("II*\x00\x08\x00\x00\x00\x08\x00")
	for _, tag := range [][3]uint32{
		{256, 1, 1}, {257, 1, rows}, {258, 1, 8}, {259, 1, 8}, {262, 1, 1}, {273, rows, offsetsAt}, {278, 1, 1}, {279, rows, offsetsAt + 4*rows},
	} {
		file, err = binary.Append(file, binary.LittleEndian, []uint32{tag[0] | long<<16, tag[1], tag[2]})
		require.NoError(t, err)
	}
	each := func(value uint32) []byte {
		return bytes.Repeat(binary.LittleEndian.AppendUint32(nil, value), int(rows))
	}
	return slices.Concat(file, make([]byte, 4), each(offsetsAt+8*rows), each(uint32(strip.Len())), strip.Bytes())
}

func TestFewPixelsCannotCostMuch(t *testing.T) {
	p, err := NewProcessor(map[string]any{"size": 8}, "vit")
	require.NoError(t, err)
	var thread bytes.Buffer
	require.NoError(t, png.Encode(&thread, image.NewGray(image.Rect(0, 0, 1, 70_000))))
	jpeg := readFile(t, "files/progressive.jpg")
	body, end := jpeg[:len(jpeg)-2], jpeg[len(jpeg)-2:]
	scans := bytes.Repeat(body[bytes.LastIndex(body, []byte("\xff\xda")):], maxScans)
	for want, file := range map[string][]byte{
		"no edge may have more than 65535": thread.Bytes(),
		"more than 100 scans":              slices.Concat(body, scans, end),
		"its strips or tiles overlap":      sharedStrips(t, 100, 1000),
	} {
		_, err := p.Pixels(t.Context(), file, 100_000)
		require.ErrorContains(t, err, want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}

	// A phone appends a video to its photo, and a scanner stores a blank strip once.
	for _, file := range [][]byte{slices.Concat(jpeg, scans, scans), sharedStrips(t, 100, 0)} {
		_, err := p.Pixels(t.Context(), file, 100_000)
		assert.NoError(t, err)
	}
}

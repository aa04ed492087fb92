package image

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

func readFile(t testing.TB, name string) []byte {
	file, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return file
}

func TestPixelsAreThoseOfTransformers(t *testing.T) {
	var cases []struct {
		Config map[string]any
		File   string
		Pixels []float32
	}
	require.NoError(t, json.Unmarshal(readFile(t, "expected.json"), &cases))
	for _, c := range cases {
		t.Run(c.File, func(t *testing.T) {
			p, err := NewProcessor(c.Config, "")
			require.NoError(t, err)
			got, err := p.Pixels(t.Context(), readFile(t, "files/"+c.File), 20_000)
			require.NoError(t, err)
			tolerance := 2e-5
			if strings.HasSuffix(c.File, ".jpg") || strings.HasPrefix(c.File, "jpeg-") {
				tolerance = 1 // Of 255.
			}
			assert.InDeltaSlice(t, c.Pixels, got, tolerance)
		})
	}
}

// JPEG lets each decoder round its inverse DCT in its own way, and nothing else may differ.
func TestLossyFilesDecodeAsInPillow(t *testing.T) {
	recorded, err := os.ReadDir("testdata/decoded")
	require.NoError(t, err)
	decode := func(name string) []byte {
		file := readFile(t, name)
		h, err := readHeader(file, 10_000)
		require.NoError(t, err)
		r, err := h.decode(file)
		require.NoError(t, err)
		return r.values
	}
	for _, entry := range recorded {
		name := strings.TrimSuffix(entry.Name(), ".png")
		want, got := decode("decoded/"+entry.Name()), decode("files/"+name)
		require.Len(t, got, len(want), name)
		assert.InDeltaSlice(t, want, got, 3, name) // A level of luma, and one of blue chroma, which counts 1.8 times.
		differing, allowed := 0, len(want)/40
		if strings.HasSuffix(name, ".webp") {
			allowed = 0
		}
		for i := range want {
			if want[i] != got[i] {
				differing++
			}
		}
		assert.LessOrEqual(t, differing, allowed, name)
	}
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	p, err := NewProcessor(map[string]any{}, "vit")
	require.NoError(t, err)
	png := readFile(t, "files/plain.png")
	retagged := func(name string, shorts map[uint16]uint16) []byte {
		return readDirectory(readFile(t, "files/"+name)).with(shorts)
	}
	for want, file := range map[string][]byte{
		"not a JPEG, PNG, WebP, GIF, BMP or TIFF":                                      []byte("%PDF-1.7"),
		"but HEIC, AVIF or a video":                                                    []byte("\x00\x00\x00\x18ftypheic"),
		"the png file is damaged":                                                      png[:len(png)/2],
		"the jpeg file is damaged":                                                     readFile(t, "files/plain.jpg")[:900],
		"the webp file is damaged":                                                     readFile(t, "files/animated.webp")[:200],
		"the tiff file is damaged":                                                     readFile(t, "files/cmyk.tiff")[:200],
		"its first frame does not fit its canvas":                                      slices.Replace(readFile(t, "files/animated.webp"), 24, 25, 9),
		"its CMYK is not just four inks of 8 bits":                                     retagged("cmyk.tiff", map[uint16]uint16{tagBits: 16}),
		"each colour in a plane of its own":                                            retagged("cmyk.tiff", map[uint16]uint16{tagPlanes: planesApart}),
		"its bits are stored in reverse":                                               retagged("grey.tiff", map[uint16]uint16{tagFillOrder: lowBitFirst}),
		"a strip or tile has the wrong size":                                           retagged("jpeg-rgb.tiff", map[uint16]uint16{tagWidth: 50}),
		"its tiles are far larger than its picture":                                    retagged("jpeg-rgb.tiff", map[uint16]uint16{tagTileWidth: 60_000, tagTileHeight: 60_000}),
		"65535 by 65535 pixels, which exceeds the limit of 10000 (--max-image-pixels)": []byte("GIF89a\xff\xff\xff\xff\x00\x00\x00"),
	} {
		_, err := p.Pixels(t.Context(), file, 10_000)
		require.ErrorContains(t, err, want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}
}

func TestWhatIsNotDoneIsRefusedByName(t *testing.T) {
	for want, config := range map[string]map[string]any{
		`image_processor_type: "DonutImageProcessor"`: {"image_processor_type": "DonutImageProcessor"},
		"resample: 0":                      {"resample": 0},
		"do_pad: true":                     {"do_pad": true},
		"keep their own shapes":            {"size": map[string]any{"shortest_edge": 8}},
		"size: map[longest_edge:9":         {"size": map[string]any{"shortest_edge": 8, "longest_edge": 9}},
		"did you mean do_normalize":        {"do_normalise": false},
		"must each be one number or three": {"image_mean": []any{1, 2}},
	} {
		_, err := NewProcessor(config, "vit")
		assert.ErrorContains(t, err, want)
	}
	_, err := NewProcessor(map[string]any{}, "swin")
	assert.ErrorContains(t, err, `it is missing, and model_type "swin" implies none`)
}

func FuzzPixels(f *testing.F) {
	for _, name := range []string{"clear.gif", "turned.tiff", "turned.webp", "turned-6.jpg", "thin.png", "cmyk.tiff", "jpeg-ycbcr.tiff", "animated-inset.webp"} {
		f.Add(readFile(f, "files/"+name))
	}
	p, err := NewProcessor(map[string]any{"size": 6, "crop_size": 8}, "clip")
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, file []byte) {
		if pixels, err := p.Pixels(t.Context(), file, 10_000); err == nil {
			require.Len(t, pixels, 3*8*8)
		}
	})
}

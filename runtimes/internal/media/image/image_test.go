package image

import (
	"encoding/json"
	"os"
	"path/filepath"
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
			if strings.HasSuffix(c.File, ".jpg") || c.File == "plain.webp" {
				tolerance = 2 // Of 255: decoders of lossy formats may round in their own ways.
			}
			assert.InDeltaSlice(t, c.Pixels, got, tolerance)
		})
	}
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	p, err := NewProcessor(map[string]any{}, "vit")
	require.NoError(t, err)
	png := readFile(t, "files/plain.png")
	for want, file := range map[string][]byte{
		"not a JPEG, PNG, WebP, GIF, BMP or TIFF": []byte("%PDF-1.7"),
		"the png file is damaged":                 png[:len(png)/2],
		"the jpeg file is damaged":                readFile(t, "files/plain.jpg")[:900],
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
}

func FuzzPixels(f *testing.F) {
	for _, name := range []string{"clear.gif", "turned.tiff", "turned.webp", "turned-6.jpg", "thin.png"} {
		f.Add(readFile(f, "files/"+name))
	}
	p, err := NewProcessor(map[string]any{"size": 8, "crop_size": 8}, "clip")
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, file []byte) {
		if pixels, err := p.Pixels(t.Context(), file, 10_000); err == nil {
			require.Len(t, pixels, 3*8*8)
		}
	})
}

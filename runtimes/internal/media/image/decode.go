// Package image turns an image file into the pixels that a model reads, as transformers does with Pillow.
package image

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // These register their formats.
	_ "image/jpeg"
	_ "image/png"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/bep/imagemeta"
	_ "golang.org/x/image/bmp" // So does this.
)

// header is what a file says before any pixel is decoded.
type header struct {
	image.Config
	format string
	// tiff is nil for the other formats.
	tiff *directory
}

func readHeader(file []byte, maxPixels int) (h header, err error) {
	if h.tiff = readDirectory(file); h.tiff != nil {
		h.format, h.Width, h.Height = "tiff", h.tiff.size().X, h.tiff.size().Y
	} else {
		h.Config, h.format, err = image.DecodeConfig(bytes.NewReader(file))
	}
	switch {
	case errors.Is(err, image.ErrFormat):
		return h, fmt.Errorf("this is not a JPEG, PNG, WebP, GIF, BMP or TIFF file%s", lookalike(file))
	case err != nil:
		return h, h.unreadable(err)
	case h.Width < 1 || h.Height < 1:
		return h, errors.New("the image has no pixels")
	case h.Width > maxPixels/h.Height:
		return h, fmt.Errorf("the image has %d by %d pixels, which exceeds the limit of %d (--max-image-pixels); scale it down", h.Width, h.Height, maxPixels)
	case max(h.Width, h.Height) > maxEdge:
		return h, fmt.Errorf("the image has %d by %d pixels, and no edge may have more than %d; scale it down", h.Width, h.Height, maxEdge)
	case h.format == "jpeg" && countMarkers(file, markerScan) > maxScans:
		return h, h.unreadable(errScans)
	}
	return h, nil
}

// lookalike ends the refusal of a file with what it seems to be, and what to do.
func lookalike(file []byte) string {
	switch start := string(file[:min(len(file), 12)]); {
	case strings.Contains(start, "ftyp"):
		return ", but HEIC, AVIF or a video; convert it to JPEG or PNG"
	case strings.HasPrefix(start, "II+\x00"), strings.HasPrefix(start, "MM\x00+"):
		return ", but a BigTIFF; save it as a plain TIFF or PNG"
	case strings.HasPrefix(start, "--"):
		return ", but a form; send the file as the whole body, as curl's --data-binary does"
	case utf8.Valid(file) && !bytes.Contains(file, []byte{0}):
		return `, but text; send the file's own bytes, or JSON such as {"inputs": "BASE64"}`
	default:
		return "; convert it to one of those"
	}
}

func (h header) unreadable(cause error) error {
	return fmt.Errorf("the %s file is damaged, or of a kind that cannot be read (%w); save it again as a plain JPEG or PNG", h.format, cause)
}

// decode gives the image as it is stored, which may not be upright.
func (h header) decode(file []byte) (_ raster, err error) {
	defer func() {
		if cause := recover(); cause != nil { // The libraries index by what a file says.
			err = fmt.Errorf("%v", cause)
		}
	}()
	var decoded image.Image
	switch {
	case h.tiff != nil:
		return h.tiff.decode()
	case isAnimatedWebP(file):
		return firstFrame(file, image.Pt(h.Width, h.Height))
	case h.format == "jpeg" && h.ColorModel == color.CMYKModel:
		decoded, err = decodeInks(file)
	default:
		decoded, _, err = image.Decode(bytes.NewReader(file))
	}
	if err != nil {
		return raster{}, err
	}
	if decoded.Bounds().Empty() {
		return raster{}, errors.New("it has no pixels")
	}
	if frame, isPaletted := decoded.(*image.Paletted); isPaletted && h.format == "gif" {
		decoded = onCanvas(frame, h.Config)
	}
	return toRGB(decoded, h.format), nil
}

var exifFormats = map[string]imagemeta.ImageFormat{"jpeg": imagemeta.JPEG, "png": imagemeta.PNG, "tiff": imagemeta.TIFF}

// turn follows EXIF's orientation. Viewers too show a picture whose metadata is damaged as it is.
func (h header) turn(file []byte) turn {
	orientation := 1
	format, hasEXIF := exifFormats[h.format]
	if h.format == "webp" {
		// The library misses the chunk in an animation, and one that starts with JPEG's label, as many do.
		chunk, err := findChunk(file[8:], "EXIF")
		file, format, hasEXIF = bytes.TrimPrefix(chunk, []byte("Exif\x00\x00")), imagemeta.TIFF, err == nil
	}
	if hasEXIF {
		_, _ = imagemeta.Decode(imagemeta.Options{
			R: bytes.NewReader(file), ImageFormat: format, Sources: imagemeta.EXIF,
			ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Tag == "Orientation" && tag.Namespace == "IFD0" },
			HandleTag: func(tag imagemeta.TagInfo) error {
				if value, _ := strconv.Atoi(fmt.Sprint(tag.Value)); value >= 1 && value <= 8 { // Writers use integers of any width.
					orientation = value
				}
				return imagemeta.ErrStopWalking
			},
		})
	}
	return turns[orientation]
}

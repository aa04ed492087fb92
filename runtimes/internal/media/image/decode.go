// Package image turns an image file into the pixels that a model reads, as transformers does with Pillow.
package image

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	_ "image/gif" // These register their formats.
	_ "image/jpeg"
	_ "image/png"

	"github.com/bep/imagemeta"
	_ "golang.org/x/image/bmp" // So does this.
	"golang.org/x/image/tiff"
	_ "golang.org/x/image/webp" // And this.
)

// header is what a file says before any pixel is decoded.
type header struct {
	image.Config
	format string
}

func readHeader(file []byte, maxPixels int) (h header, err error) {
	switch h.Config, h.format, err = image.DecodeConfig(bytes.NewReader(file)); {
	case errors.Is(err, image.ErrFormat):
		return h, errors.New("this is not a JPEG, PNG, WebP, GIF, BMP or TIFF file; convert it to one of those")
	case err != nil:
		return h, h.unreadable(err)
	case h.Width < 1 || h.Height < 1:
		return h, errors.New("the image has no pixels")
	case h.Width > maxPixels/h.Height:
		return h, fmt.Errorf("the image has %d by %d pixels, which exceeds the limit of %d (--max-image-pixels); scale it down", h.Width, h.Height, maxPixels)
	case max(h.Width, h.Height) > maxEdge:
		return h, fmt.Errorf("the image has %d by %d pixels, and no edge may have more than %d; scale it down", h.Width, h.Height, maxEdge)
	case h.format == "jpeg" && countScans(file) > maxScans:
		return h, h.unreadable(fmt.Errorf("it has more than %d scans", maxScans))
	}
	return h, nil
}

func (h header) unreadable(cause error) error {
	return fmt.Errorf("the %s file is damaged, or of a kind that cannot be read (%w); save it again as a plain JPEG or PNG", h.format, cause)
}

// decode gives the image upright.
func (h header) decode(file []byte) (_ raster, err error) {
	var decoded image.Image
	if h.format == "tiff" {
		decoded, err = tiff.Decode(&meteredFile{bytes.NewReader(file), 2*len(file) + h.Width*h.Height*decodingCost})
	} else {
		decoded, _, err = image.Decode(bytes.NewReader(file))
	}
	if err != nil {
		return raster{}, h.unreadable(err)
	}
	if decoded.Bounds().Empty() {
		return raster{}, errors.New("the image has no pixels")
	}
	if frame, isPaletted := decoded.(*image.Paletted); isPaletted && h.format == "gif" {
		decoded = onCanvas(frame, h.Config)
	}
	return toRGB(decoded, h.format).turned(h.orientation(file)), nil
}

var exifFormats = map[string]imagemeta.ImageFormat{"jpeg": imagemeta.JPEG, "png": imagemeta.PNG, "tiff": imagemeta.TIFF, "webp": imagemeta.WebP}

// orientation is EXIF's, from 1 to 8. Viewers too show a picture whose metadata is damaged as it is.
func (h header) orientation(file []byte) int {
	orientation := 1
	if format, hasEXIF := exifFormats[h.format]; hasEXIF {
		_, _ = imagemeta.Decode(imagemeta.Options{
			R: bytes.NewReader(file), ImageFormat: format, Sources: imagemeta.EXIF,
			ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Tag == "Orientation" && tag.Namespace == "IFD0" },
			HandleTag: func(tag imagemeta.TagInfo) error {
				if value, isShort := tag.Value.(uint16); isShort && value >= 1 && value <= 8 {
					orientation = int(value)
				}
				return imagemeta.ErrStopWalking
			},
		})
	}
	return orientation
}

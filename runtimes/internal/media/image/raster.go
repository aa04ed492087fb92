package image

import (
	"bytes"
	"image"
	"image/color"
	"slices"
)

const channels = 3

// slack bytes follow a raster's last row, so that any of its bytes starts a word.
const slack = 8

// raster is rows of red, green and blue bytes, which start stride bytes apart.
type raster struct {
	width, height, stride int
	values                []byte
}

func newRaster(width, height int) raster {
	return raster{width, height, width * channels, make([]byte, width*height*channels+slack)}
}

func (r raster) row(y int) []byte { return r.values[y*r.stride:][:r.width*channels] }

func (r raster) at(x, y int) []byte { return r.values[y*r.stride+x*channels:][:channels] }

// cropped shares the pixels.
func (r raster) cropped(to image.Rectangle) raster {
	return raster{to.Dx(), to.Dy(), r.stride, r.values[to.Min.Y*r.stride+to.Min.X*channels:]}
}

// paste leaves out what lies beyond the right or the bottom.
func (r raster) paste(part raster, corner image.Point) {
	for y := range min(part.height, r.height-corner.Y) {
		copy(r.row(corner.Y + y)[corner.X*channels:], part.row(y))
	}
}

// toRGB drops transparency and keeps the colour beneath, as Pillow does.
func toRGB(source image.Image, format string) raster {
	bounds := source.Bounds()
	r := newRaster(bounds.Dx(), bounds.Dy())
	var colourAt func(x, y int) (red, green, blue byte)
	switch s := source.(type) {
	case *image.NYCbCrA:
		r.fillFromLuma(&s.YCbCr, format == "webp")
		return r
	case *image.YCbCr:
		r.fillFromLuma(s, format == "webp")
		return r
	case *image.RGBA:
		colourAt = func(x, y int) (_, _, _ byte) {
			if c := s.RGBAAt(x, y); c.A == 0xff {
				return c.R, c.G, c.B
			}
			return unmixed(s.At(x, y))
		}
	case *image.NRGBA:
		colourAt = func(x, y int) (_, _, _ byte) { c := s.NRGBAAt(x, y); return c.R, c.G, c.B }
	case *image.Gray:
		colourAt = func(x, y int) (_, _, _ byte) { c := s.GrayAt(x, y); return c.Y, c.Y, c.Y }
	case *image.CMYK:
		colourAt = func(x, y int) (_, _, _ byte) {
			c := s.CMYKAt(x, y)
			return unprinted(c.C, c.K), unprinted(c.M, c.K), unprinted(c.Y, c.K)
		}
	default:
		colourAt = func(x, y int) (_, _, _ byte) { return unmixed(source.At(x, y)) }
	}
	for y := range r.height {
		for x := range r.width {
			pixel := r.at(x, y)
			pixel[0], pixel[1], pixel[2] = colourAt(bounds.Min.X+x, bounds.Min.Y+y)
		}
	}
	return r
}

func unmixed(c color.Color) (red, green, blue byte) {
	if wide, isWide := c.(color.NRGBA64); isWide {
		return byte(wide.R >> 8), byte(wide.G >> 8), byte(wide.B >> 8)
	}
	narrow := color.NRGBAModel.Convert(c).(color.NRGBA)
	return narrow.R, narrow.G, narrow.B
}

// unprinted is the light that an ink and black leave, rounded to the nearest level.
func unprinted(ink, black byte) byte { return byte((int(^ink)*int(^black) + 127) / 255) }

// onCanvas shows a GIF's frame, which may cover only a part of the picture, as Pillow does.
func onCanvas(frame *image.Paletted, file image.Config) *image.Paletted {
	background := max(slices.Index(frame.Palette, color.Color(color.RGBA{})), 0)
	canvas := &image.Paletted{
		Pix: bytes.Repeat([]byte{byte(background)}, file.Width*file.Height), Stride: file.Width,
		Rect: image.Rect(0, 0, file.Width, file.Height), Palette: frame.Palette,
	}
	for y := range frame.Rect.Dy() {
		copy(canvas.Pix[canvas.PixOffset(frame.Rect.Min.X, frame.Rect.Min.Y+y):], frame.Pix[y*frame.Stride:][:frame.Rect.Dx()])
	}
	// Go forgets the colour of the transparent entry.
	global, _ := file.ColorModel.(color.Palette)
	for i, c := range frame.Palette {
		if c == (color.RGBA{}) && i < len(global) {
			frame.Palette[i] = global[i]
		}
	}
	return canvas
}

func clamped(value int32) byte { return byte(min(max(value, 0), 255)) }

// turn makes a stored image upright: it flips it, and then swaps its axes.
type turn struct{ flipsX, flipsY, swaps bool }

// turns go by EXIF's orientations.
var turns = [...]turn{
	2: {flipsX: true}, 3: {flipsX: true, flipsY: true}, 4: {flipsY: true},
	5: {swaps: true}, 6: {flipsY: true, swaps: true}, 7: {flipsX: true, flipsY: true, swaps: true}, 8: {flipsX: true, swaps: true},
}

func (t turn) uprightSize(r raster) image.Point {
	if t.swaps {
		return image.Pt(r.height, r.width)
	}
	return image.Pt(r.width, r.height)
}

func (r raster) transposed() raster {
	out := newRaster(r.height, r.width)
	for y := range r.height {
		for x := range r.width {
			copy(out.at(y, x), r.at(x, y))
		}
	}
	return out
}

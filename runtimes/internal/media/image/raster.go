package image

import (
	"bytes"
	"image"
	"image/color"
	"slices"
)

const channels = 3

// raster is rows of red, green and blue bytes.
type raster struct {
	width, height int
	values        []byte
}

func newRaster(width, height int) raster {
	return raster{width, height, make([]byte, width*height*channels)}
}

func (r raster) at(x, y int) []byte { return r.values[(y*r.width+x)*channels:][:channels] }

// toRGB drops transparency and keeps the colour beneath, as Pillow does.
func toRGB(source image.Image, format string) raster {
	bounds := source.Bounds()
	r := newRaster(bounds.Dx(), bounds.Dy())
	var colourAt func(x, y int) (red, green, blue byte)
	switch s := source.(type) {
	case *image.NYCbCrA:
		r.fillFromLuma(&s.YCbCr, format)
		return r
	case *image.YCbCr:
		r.fillFromLuma(s, format)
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

// fillFromLuma interpolates chroma of half the resolution, as libjpeg and libwebp do and Go does not.
func (r raster) fillFromLuma(s *image.YCbCr, format string) {
	halvesY := s.SubsampleRatio == image.YCbCrSubsampleRatio420 || s.SubsampleRatio == image.YCbCrSubsampleRatio440
	halvesX := s.SubsampleRatio == image.YCbCrSubsampleRatio420 || s.SubsampleRatio == image.YCbCrSubsampleRatio422
	// A pixel takes a quarter of its chroma from the sample on its own side.
	neighbour := func(at, size int, halves bool) int {
		if !halves {
			return at
		}
		return min(max(at+at%2*2-1, 0), size-1)
	}
	nearX, farX := make([]int, r.width), make([]int, r.width)
	for x := range r.width {
		nearX[x], farX[x] = s.COffset(x, 0), s.COffset(neighbour(x, r.width, halvesX), 0)
	}
	for y := range r.height {
		near, far := s.COffset(0, y), s.COffset(0, neighbour(y, r.height, halvesY))
		for x, luma := range s.Y[y*s.YStride:][:r.width] {
			chroma := func(plane []byte) byte {
				return byte((9*int(plane[near+nearX[x]]) + 3*int(plane[near+farX[x]]) + 3*int(plane[far+nearX[x]]) + int(plane[far+farX[x]]) + 8 - x%2) >> 4)
			}
			if pixel := r.at(x, y); format == "webp" {
				pixel[0], pixel[1], pixel[2] = fromVideoRange(luma, chroma(s.Cb), chroma(s.Cr))
			} else {
				pixel[0], pixel[1], pixel[2] = color.YCbCrToRGB(luma, chroma(s.Cb), chroma(s.Cr))
			}
		}
	}
}

// fromVideoRange is BT.601 with luma from 16 to 235. WebP stores that, though Go's decoder labels it as JPEG's.
func fromVideoRange(luma, cb, cr byte) (red, green, blue byte) {
	y, u, v := 1.164*(float32(luma)-16)+0.5, float32(cb)-128, float32(cr)-128
	return clamped(int32(y + 1.596*v)), clamped(int32(y - 0.813*v - 0.391*u)), clamped(int32(y + 2.018*u))
}

func clamped(value int32) byte { return byte(min(max(value, 0), 255)) }

// turned undoes one of EXIF's orientations.
func (r raster) turned(orientation int) raster {
	if orientation == 1 {
		return r
	}
	swaps := orientation >= 5
	flipsX := orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8
	flipsY := orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7
	upright := newRaster(r.width, r.height)
	if swaps {
		upright.width, upright.height = r.height, r.width
	}
	for y := range r.height {
		for x := range r.width {
			toX, toY := x, y
			if flipsX {
				toX = r.width - 1 - x
			}
			if flipsY {
				toY = r.height - 1 - y
			}
			if swaps {
				toX, toY = toY, toX
			}
			copy(upright.at(toX, toY), r.at(x, y))
		}
	}
	return upright
}

package image

import "image"

// Go's decoders stop at planes of luma and chroma, and its own conversion repeats chroma and rounds otherwise than
// libjpeg and libwebp. A bias of half a level moves a ResNet's scores by several hundredths, so this follows those exactly.

// fillFromLuma converts the planes of a JPEG or a lossy WebP.
func (r raster) fillFromLuma(s *image.YCbCr, isWebP bool) {
	u, convert := newUpsampler(s, isWebP), fromFullRange
	if isWebP {
		convert = fromVideoRange
	}
	cb, cr := make([]byte, r.width+3), make([]byte, r.width+3)
	for y := range r.height {
		convert(r.row(y), s.Y[y*s.YStride:][:r.width], u.row(s.Cb, y, cb), u.row(s.Cr, y, cr))
	}
}

// upsampler gives each pixel its chroma.
type upsampler struct {
	// A sample covers so many pixels, and a plane has size of them.
	covers, size image.Point
	stride       int
	// Where a sample covers two pixels, each takes a quarter from the next sample on its side.
	blends bool
	// biases round the sixteenths of even and odd pixels.
	biases [2]int
}

var coverage = map[image.YCbCrSubsampleRatio]image.Point{
	image.YCbCrSubsampleRatio444: {1, 1}, image.YCbCrSubsampleRatio440: {1, 2},
	image.YCbCrSubsampleRatio422: {2, 1}, image.YCbCrSubsampleRatio420: {2, 2},
	image.YCbCrSubsampleRatio411: {4, 1}, image.YCbCrSubsampleRatio410: {4, 2},
}

func newUpsampler(s *image.YCbCr, isWebP bool) upsampler {
	covers := coverage[s.SubsampleRatio]
	u := upsampler{covers: covers, size: image.Pt((s.Rect.Dx()-1)/covers.X+1, (s.Rect.Dy()-1)/covers.Y+1), stride: s.CStride}
	switch {
	case isWebP:
		u.blends, u.biases = true, [2]int{8, 8}
	case covers == image.Pt(2, 2):
		u.blends, u.biases = u.size.X > 2, [2]int{8, 7}
	case covers == image.Pt(2, 1):
		u.blends, u.biases = u.size.X > 2, [2]int{4, 8}
	case covers == image.Pt(1, 2):
		u.blends, u.biases = true, [2]int{4, 8}
	}
	return u
}

// row may use out, which has room for whole samples.
func (u upsampler) row(plane []byte, y int, out []byte) []byte {
	near := plane[y/u.covers.Y*u.stride:][:u.size.X]
	far := near
	if u.covers.Y == 2 {
		far = plane[min(max(y/2+y%2*2-1, 0), u.size.Y-1)*u.stride:][:len(near)]
	}
	switch {
	case !u.blends && u.covers.X == 1:
		return near
	case !u.blends:
		for x := range len(near) * u.covers.X {
			out[x] = near[x/u.covers.X]
		}
	case u.covers.X == 1:
		for x := range near {
			out[x] = byte((12*int(near[x]) + 4*int(far[x]) + u.biases[y%2]) >> 4)
		}
	default:
		even, odd := u.biases[0], u.biases[1]
		left := 3*int(near[0]) + int(far[0])
		out[0] = byte((4*left + even) >> 4)
		for x := 1; x < len(near); x++ {
			right := 3*int(near[x]) + int(far[x])
			out[2*x-1], out[2*x] = byte((3*left+right+odd)>>4), byte((left+3*right+even)>>4)
			left = right
		}
		out[2*len(near)-1] = byte((4*left + odd) >> 4)
	}
	return out
}

// fromFullRange is JFIF's conversion, with 16 bits of fraction.
func fromFullRange(out, luma, cb, cr []byte) {
	cb, cr = cb[:len(luma)], cr[:len(luma)]
	for x, level := range luma {
		y, u, v := int32(level)<<16+1<<15, int32(cb[x])-128, int32(cr[x])-128
		pixel := (*[channels]byte)(out[x*channels:])
		pixel[0], pixel[1], pixel[2] = clamped((y+91881*v)>>16), clamped((y-22554*u-46802*v)>>16), clamped((y+116130*u)>>16)
	}
}

// fromVideoRange is BT.601 with luma from 16 to 235. WebP stores that, though Go's decoder labels it as JPEG's.
func fromVideoRange(out, luma, cb, cr []byte) {
	cb, cr = cb[:len(luma)], cr[:len(luma)]
	for x, level := range luma {
		y, u, v := 19077*int32(level)>>8, int32(cb[x]), int32(cr[x])
		pixel := (*[channels]byte)(out[x*channels:])
		pixel[0], pixel[1], pixel[2] = clamped((y+26149*v>>8-14234)>>6), clamped((y-6419*u>>8-13320*v>>8+8708)>>6), clamped((y+33050*u>>8-17685)>>6)
	}
}

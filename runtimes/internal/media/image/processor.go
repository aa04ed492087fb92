package image

import (
	"context"
	"image"
	"image/color"
	"runtime"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
)

// Processor does what one preprocessor_config.json says.
type Processor struct {
	// Size is that of every result.
	Size image.Point
	// An image is scaled to the size exact, or else so that its shorter edge has that length. With neither, it is only cropped.
	exact   image.Point
	shorter int
	filter  filter
	// levels has what each byte of each channel becomes.
	levels [channels][256]float32
}

// Levels are all the values that a result may hold.
func (p *Processor) Levels() []float32 {
	return slices.Concat(p.levels[0][:], p.levels[1][:], p.levels[2][:])
}

// decodingCost is bytes for each pixel: a progressive JPEG's coefficients or 16-bit channels, and two rasters.
const decodingCost = 24

// photoCost is that of a JPEG as cameras write it, which needs only its planes and the rasters.
const photoCost = 8

func (h header) cost(file []byte) int64 {
	pixels := int64(h.Width * h.Height)
	if h.format == "jpeg" && h.ColorModel == color.YCbCrModel && countMarkers(file, markerProgressive) == 0 {
		return pixels * photoCost
	}
	return pixels * decodingCost
}

// decoders keeps many callers' large photos from being in memory at once.
var decoders = make(chan struct{}, runtime.GOMAXPROCS(0))

// Pixels gives [3, height, width]. The request is charged for those, and meanwhile for the decoded file.
// An error of no other kind is the file's fault.
func (p *Processor) Pixels(ctx context.Context, file []byte, maxPixels int) ([]float32, error) {
	const advice = "send fewer or smaller images"
	h, err := readHeader(file, maxPixels)
	if err != nil {
		return nil, v2.Errorf(v2.Invalid, "%w", err)
	}
	select {
	case decoders <- struct{}{}:
		defer func() { <-decoders }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	area, decoding := p.Size.X*p.Size.Y, h.cost(file)
	if err := v2.ChargeReply(ctx, decoding+int64(4*channels*area), advice); err != nil {
		return nil, err
	}
	defer v2.ChargeReply(ctx, -decoding, advice) //nolint:errcheck // Giving back cannot fail.
	r, err := h.decode(file)
	if err != nil {
		return nil, v2.Errorf(v2.Invalid, "%w", h.unreadable(err))
	}
	turn := h.turn(file)
	size := p.scaledSize(turn.uprightSize(r))
	corner := image.Pt((size.X-p.Size.X)>>1, (size.Y-p.Size.Y)>>1)
	r = r.resized(turn, p.filter, size, image.Rectangle{corner, corner.Add(p.Size)})
	pixels := make([]float32, channels*area)
	for channel := range channels {
		for i := range area {
			pixels[channel*area+i] = p.levels[channel][r.values[i*channels+channel]]
		}
	}
	return pixels, nil
}

func (p *Processor) scaledSize(from image.Point) image.Point {
	switch {
	case p.exact != image.Point{}:
		return p.exact
	case p.shorter == 0:
		return from
	case from.X <= from.Y:
		return image.Pt(p.shorter, p.shorter*from.Y/from.X)
	default:
		return image.Pt(p.shorter*from.X/from.Y, p.shorter)
	}
}

package image

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"maps"
	"slices"

	"golang.org/x/image/tiff"
)

// Go's TIFF decoder reads neither CMYK nor JPEG compression. This hands it the first as RGBA, and the second to Go's JPEG decoder.

const (
	tagWidth, tagHeight, tagBits, tagCompression, tagColours     = 256, 257, 258, 259, 262
	tagStripOffsets, tagRowsPerStrip, tagStripSizes, tagPlanes   = 273, 278, 279, 284
	tagTileWidth, tagTileHeight, tagTileOffsets, tagTileSizes    = 322, 323, 324, 325
	tagFillOrder, tagExtraSamples, tagJPEGTables                 = 266, 338, 347
	compressionFax3, compressionFax4, lowBitFirst                = 3, 4, 2
	coloursGrey, coloursRGB, coloursCMYK, coloursYCbCr           = 1, 2, 5, 6
	typeByte, typeShort, typeLong, typeUndefined                 = 1, 3, 4, 7
	compressionJPEG, planesApart, unassociatedAlpha, entryLength = 7, 2, 2, 12
)

// directory describes a TIFF's first image.
type directory struct {
	file    []byte
	order   binary.ByteOrder
	entries map[uint16][]byte
}

// readDirectory gives nil for a file that has none.
func readDirectory(file []byte) *directory {
	if len(file) < 8 {
		return nil
	}
	order := map[string]binary.ByteOrder{"II*\x00": binary.LittleEndian, "MM\x00*": binary.BigEndian}[string(file[:4])]
	if order == nil {
		return nil
	}
	d, start := &directory{file, order, map[uint16][]byte{}}, int(order.Uint32(file[4:]))
	if count := d.span(start, 2); count != nil {
		for entry := range slices.Chunk(d.span(start+2, entryLength*int(order.Uint16(count))), entryLength) {
			d.entries[order.Uint16(entry)] = entry
		}
	}
	if len(d.entries) == 0 {
		return nil
	}
	return d
}

// span is nil unless the file has all of it.
func (d *directory) span(offset, length int) []byte {
	if offset+length > len(d.file) {
		return nil
	}
	return d.file[offset:][:length]
}

// values gives a tag's bytes, and how many each of its integers takes.
func (d *directory) values(tag uint16) (_ []byte, size int) {
	entry := d.entries[tag]
	if entry == nil {
		return nil, 0
	}
	size = map[uint16]int{typeByte: 1, typeUndefined: 1, typeShort: 2, typeLong: 4}[d.order.Uint16(entry[2:])]
	length := size * int(d.order.Uint32(entry[4:]))
	if length <= 4 {
		return entry[8:][:length], size
	}
	return d.span(int(d.order.Uint32(entry[8:])), length), size
}

// number is 0 if the tag has no value at that index.
func (d *directory) number(tag uint16, index int) int {
	switch values, size := d.values(tag); {
	case index*size >= len(values):
		return 0
	case size == 4:
		return int(d.order.Uint32(values[4*index:]))
	case size == 2:
		return int(d.order.Uint16(values[2*index:]))
	default:
		return int(values[index])
	}
}

// with copies the file, and gives it a directory in which these tags have these values.
func (d *directory) with(shorts map[uint16]uint16) []byte {
	entries := maps.Clone(d.entries)
	for tag, value := range shorts {
		entries[tag], _ = binary.Append(nil, d.order, []uint16{tag, typeShort, 0, 0, value, 0})
		d.order.PutUint32(entries[tag][4:], 1)
	}
	file := append(make([]byte, 0, len(d.file)+2+entryLength*len(entries)), d.file...)
	d.order.PutUint32(file[4:], uint32(len(file)))
	file, _ = binary.Append(file, d.order, uint16(len(entries)))
	for _, tag := range slices.Sorted(maps.Keys(entries)) {
		file = append(file, entries[tag]...)
	}
	return file
}

func (d *directory) size() image.Point {
	return image.Pt(d.number(tagWidth, 0), d.number(tagHeight, 0))
}

func (d *directory) decode() (raster, error) {
	file, size, isCMYK := d.file, d.size(), d.number(tagColours, 0) == coloursCMYK
	allowance, compression := 2*len(file)+size.X*size.Y*decodingCost, d.number(tagCompression, 0)
	isFax := compression == compressionFax3 || compression == compressionFax4
	switch {
	case d.number(tagPlanes, 0) == planesApart && d.number(tagBits, 1) != 0:
		return raster{}, errors.New("it stores each colour in a plane of its own")
	case isCMYK && (d.number(tagBits, 3) != 8 || d.number(tagBits, 4) != 0):
		return raster{}, errors.New("its CMYK is not just four inks of 8 bits")
	case compression == compressionJPEG:
		return d.decodeJPEGs(allowance)
	case d.number(tagFillOrder, 0) == lowBitFirst && !isFax:
		return raster{}, errors.New("its bits are stored in reverse")
	case isCMYK, d.number(tagColours, 0) == coloursRGB && d.number(tagBits, 3) != 0 && d.number(tagExtraSamples, 0) == 0:
		// The decoder takes a fourth channel only as transparency.
		file = d.with(map[uint16]uint16{tagColours: coloursRGB, tagExtraSamples: unassociatedAlpha})
	}
	decoded, err := tiff.Decode(&meteredFile{bytes.NewReader(file), allowance})
	if err != nil {
		return raster{}, err
	}
	if inks, isFour := decoded.(*image.NRGBA); isFour && isCMYK {
		decoded = (*image.CMYK)(inks)
	}
	// The decoder shows a fax's "white" runs as white, but they are zeros, which this directory calls black.
	if grey, isGrey := decoded.(*image.Gray); isGrey && isFax && d.number(tagColours, 0) == coloursGrey {
		invert(grey.Pix)
	}
	return toRGB(decoded, "tiff"), nil
}

// decodeJPEGs reads up to allowance bytes. Each strip or tile is a JPEG, whose tables they may all share.
func (d *directory) decodeJPEGs(allowance int) (raster, error) {
	const smallestTile, mostPadding = 16, 1 << 22
	size, colours := d.size(), d.number(tagColours, 0)
	if !slices.Contains([]int{coloursGrey, coloursRGB, coloursCMYK, coloursYCbCr}, colours) {
		return raster{}, errors.New("its JPEG compression is not of grey, RGB, YCbCr or CMYK")
	}
	block, offsets, sizes := size, uint16(tagStripOffsets), uint16(tagStripSizes)
	if d.entries[tagTileWidth] != nil {
		block, offsets, sizes = image.Pt(d.number(tagTileWidth, 0), d.number(tagTileHeight, 0)), tagTileOffsets, tagTileSizes
		if min(block.X, block.Y) < smallestTile || max(block.X, block.Y) > maxEdge {
			return raster{}, fmt.Errorf("its tiles have %d by %d pixels", block.X, block.Y)
		}
	} else if rows := d.number(tagRowsPerStrip, 0); rows > 0 {
		block.Y = min(rows, size.Y)
	}
	across, down := (size.X-1)/block.X+1, (size.Y-1)/block.Y+1
	if across*block.X*down*block.Y > 2*size.X*size.Y+mostPadding {
		return raster{}, errors.New("its tiles are far larger than its picture")
	}
	// Only the directory says what the channels are. Adobe's marker tells the decoder.
	start := []byte("\xff\xd8\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00")
	if colours == coloursYCbCr {
		start[len(start)-1] = 1
	}
	if tables, _ := d.values(tagJPEGTables); len(tables) > 4 {
		start = append(start, tables[2:len(tables)-2]...)
	}
	r := newRaster(size.X, size.Y)
	for i := range across * down {
		corner := image.Pt(i%across*block.X, i/across*block.Y)
		data := bytes.TrimPrefix(d.span(d.number(offsets, i), d.number(sizes, i)), start[:2])
		if allowance -= len(data) + max(len(start)-usualTables, 0); allowance < 0 {
			return raster{}, errOverlap
		}
		part, err := decodeBlock(slices.Concat(start, data), block, size.Sub(corner))
		if err != nil {
			return raster{}, err
		}
		r.paste(part, corner)
	}
	return r, nil
}

// usualTables bytes hold a JPEG's tables, which the allowance need not pay for again in each strip.
const usualTables = 1 << 10

// decodeBlock wants a JPEG that is no larger than a block, and fills it as far as what is left of the picture.
func decodeBlock(file []byte, block, left image.Point) (raster, error) {
	switch config, err := jpeg.DecodeConfig(bytes.NewReader(file)); {
	case err != nil:
		return raster{}, err
	case config.Width > block.X || config.Height > block.Y || config.Width < min(block.X, left.X) || config.Height < min(block.Y, left.Y):
		return raster{}, errors.New("a strip or tile has the wrong size")
	case countMarkers(file, markerScan) > maxScans:
		return raster{}, errScans
	}
	decoded, err := jpeg.Decode(bytes.NewReader(file))
	if err != nil {
		return raster{}, err
	}
	// The decoder takes inks to be inverted, as in Adobe's JPEG files.
	if inks, isCMYK := decoded.(*image.CMYK); isCMYK {
		invert(inks.Pix)
	}
	return toRGB(decoded, "jpeg"), nil
}

func invert(levels []byte) {
	for i := range levels {
		levels[i] ^= 0xff
	}
}

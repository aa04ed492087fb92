package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/x448/float16"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/jsontree"
)

var errNotUTF8 = errors.New("is not UTF-8, so JSON cannot carry it")

// data writes a tensor's elements as a flat array.
func (e *encoder) data(t v2.Tensor) {
	count, err := t.Len()
	if err != nil {
		e.fail(err)
		return
	}
	if t.Datatype == v2.Bytes {
		e.texts(t, count)
		return
	}
	size, appendElement := t.Datatype.Size(), elementAppenders[t.Datatype]
	// An element's text takes about three times its bytes, but few INT64 are large.
	text := append(slices.Grow(e.text, count*min(3*size, 12)), '[')
	for at := 0; at < len(t.Data); at += size {
		if at > 0 {
			text = append(text, ',')
		}
		text = appendElement(text, t.Data[at:])
	}
	text = append(text, ']')
	e.text = text
}

func (e *encoder) texts(t v2.Tensor, count int) {
	rest := t.Data
	e.array(count, func(i int) {
		end := 4 + int(le.Uint32(rest))
		if !utf8.Valid(rest[4:end]) && e.err == nil {
			e.fail(fmt.Errorf("element %d of tensor %.200q %w", i, t.Name, errNotUTF8))
		}
		e.text, rest = jsontree.AppendQuoted(e.text, rest[4:end]), rest[end:]
	})
}

var le = binary.LittleEndian

// elementAppenders write the element that b starts with.
var elementAppenders = map[v2.Datatype]func(dst, b []byte) []byte{
	v2.Bool:   func(dst, b []byte) []byte { return strconv.AppendBool(dst, b[0] != 0) },
	v2.Uint8:  func(dst, b []byte) []byte { return strconv.AppendUint(dst, uint64(b[0]), 10) },
	v2.Uint16: func(dst, b []byte) []byte { return strconv.AppendUint(dst, uint64(le.Uint16(b)), 10) },
	v2.Uint32: func(dst, b []byte) []byte { return strconv.AppendUint(dst, uint64(le.Uint32(b)), 10) },
	v2.Uint64: func(dst, b []byte) []byte { return strconv.AppendUint(dst, le.Uint64(b), 10) },
	v2.Int8:   func(dst, b []byte) []byte { return strconv.AppendInt(dst, int64(int8(b[0])), 10) },
	v2.Int16:  func(dst, b []byte) []byte { return strconv.AppendInt(dst, int64(int16(le.Uint16(b))), 10) },
	v2.Int32:  func(dst, b []byte) []byte { return strconv.AppendInt(dst, int64(int32(le.Uint32(b))), 10) },
	v2.Int64:  func(dst, b []byte) []byte { return strconv.AppendInt(dst, int64(le.Uint64(b)), 10) },
	v2.FP16: func(dst, b []byte) []byte {
		return appendFloat(dst, float64(float16.Frombits(le.Uint16(b)).Float32()), 32)
	},
	v2.BF16: func(dst, b []byte) []byte {
		return appendFloat(dst, float64(math.Float32frombits(uint32(le.Uint16(b))<<16)), 32)
	},
	v2.FP32: func(dst, b []byte) []byte { return appendFloat(dst, float64(math.Float32frombits(le.Uint32(b))), 32) },
	v2.FP64: func(dst, b []byte) []byte { return appendFloat(dst, math.Float64frombits(le.Uint64(b)), 64) },
}

// elementTextBytes is about the longest text of an element, with its comma.
var elementTextBytes = map[v2.Datatype]int64{
	v2.Bool: 6, v2.Uint8: 4, v2.Int8: 5, v2.Uint16: 6, v2.Int16: 7, v2.Uint32: 11, v2.Int32: 12, v2.Uint64: 21, v2.Int64: 21,
	v2.FP16: 16, v2.BF16: 16, v2.FP32: 16, v2.FP64: 25,
}

// DataTextBytes is about the most JSON that the outputs' data can take.
func DataTextBytes(outputs []v2.Tensor, binary BinaryOutputs) (bytes int64) {
	for _, t := range outputs {
		switch size := t.Datatype.Size(); {
		case binary.includes(t.Name):
		case size > 0:
			bytes += int64(len(t.Data)/size) * elementTextBytes[t.Datatype]
		default:
			for _, c := range t.Data {
				if bytes++; c < ' ' || c == '"' || c == '\\' {
					bytes += int64(len(`u0000`))
				}
			}
		}
	}
	return bytes
}

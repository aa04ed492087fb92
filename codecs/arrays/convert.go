package arrays

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/x448/float16"

	v2 "github.com/ortserve/ortserve/v2"
)

type arrayInteger interface {
	uint8 | uint16 | uint32 | uint64 | int8 | int16 | int32 | int64
}

// wideNumber is one of three types that between them hold every element exactly.
type wideNumber interface{ int64 | uint64 | float64 }

// Convert changes a tensor's numeric datatype. A float is the nearest to
// its source, but never an overflow; an integer or a BOOL is exact.
func Convert(t v2.Tensor, to v2.Datatype) (v2.Tensor, error) {
	if t.Datatype == to {
		return t, nil
	}
	if t.Datatype == v2.Bytes || to == v2.Bytes {
		return t, fmt.Errorf("input %.80q has datatype %s, which does not convert to %s", t.Name, t.Datatype, to)
	}
	wide, err := widenArray(t)
	switch values := wide.(type) {
	case []int64:
		t.Data, err = narrowArray(values, to)
	case []uint64:
		t.Data, err = narrowArray(values, to)
	case []float64:
		t.Data, err = narrowArray(values, to)
	}
	if err != nil {
		return t, fmt.Errorf("input %.80q: %w", t.Name, err)
	}
	t.Datatype = to
	return t, nil
}

// widenArray returns a numeric tensor's elements as a slice of a wideNumber.
func widenArray(t v2.Tensor) (any, error) {
	switch t.Datatype {
	case v2.Bool, v2.Uint8:
		t.Datatype = v2.Uint8
		return widenElements[uint8, int64](t)
	case v2.Uint16:
		return widenElements[uint16, int64](t)
	case v2.Uint32:
		return widenElements[uint32, int64](t)
	case v2.Uint64:
		return v2.Values[uint64](t)
	case v2.Int8:
		return widenElements[int8, int64](t)
	case v2.Int16:
		return widenElements[int16, int64](t)
	case v2.Int32:
		return widenElements[int32, int64](t)
	case v2.Int64:
		return v2.Values[int64](t)
	case v2.FP16:
		return widenHalves(t, func(bits uint16) float32 { return float16.Frombits(bits).Float32() })
	case v2.BF16:
		return widenHalves(t, fromBF16)
	case v2.FP32:
		return widenElements[float32, float64](t)
	default:
		return v2.Values[float64](t)
	}
}

func widenElements[From arrayInteger | float32, To wideNumber](t v2.Tensor) ([]To, error) {
	values, err := v2.Values[From](t)
	wide := make([]To, len(values))
	for i, value := range values {
		wide[i] = To(value)
	}
	return wide, err
}

func widenHalves(t v2.Tensor, decode func(uint16) float32) ([]float64, error) {
	values, err := v2.Values[uint16](t)
	wide := make([]float64, len(values))
	for i, bits := range values {
		wide[i] = float64(decode(bits))
	}
	return wide, err
}

func narrowArray[From wideNumber](values []From, to v2.Datatype) ([]byte, error) {
	switch to {
	case v2.Bool:
		return narrowElements(values, to, func(x From) (bool, bool) { return x == 1, x == 0 || x == 1 })
	case v2.Uint8:
		return narrowElements(values, to, exactInteger[From, uint8])
	case v2.Uint16:
		return narrowElements(values, to, exactInteger[From, uint16])
	case v2.Uint32:
		return narrowElements(values, to, exactInteger[From, uint32])
	case v2.Uint64:
		return narrowElements(values, to, exactInteger[From, uint64])
	case v2.Int8:
		return narrowElements(values, to, exactInteger[From, int8])
	case v2.Int16:
		return narrowElements(values, to, exactInteger[From, int16])
	case v2.Int32:
		return narrowElements(values, to, exactInteger[From, int32])
	case v2.Int64:
		return narrowElements(values, to, exactInteger[From, int64])
	case v2.FP16:
		return narrowElements(values, to, func(x From) (uint16, bool) {
			half := float16.Fromfloat32(float32(x))
			return half.Bits(), !overflowed(x, half.Float32())
		})
	case v2.BF16:
		return narrowElements(values, to, func(x From) (uint16, bool) {
			bits := toBF16(float32(x))
			return bits, !overflowed(x, fromBF16(bits))
		})
	case v2.FP32:
		return narrowElements(values, to, func(x From) (float32, bool) { return float32(x), !overflowed(x, float32(x)) })
	default:
		return narrowElements(values, to, func(x From) (float64, bool) { return float64(x), true })
	}
}

func narrowElements[From wideNumber, To v2.Element](values []From, to v2.Datatype, narrow func(From) (To, bool)) ([]byte, error) {
	narrowed := make([]To, len(values))
	for i, value := range values {
		var fits bool
		if narrowed[i], fits = narrow(value); !fits {
			return nil, fmt.Errorf("element %d is %v, which %s cannot hold", i, value, to)
		}
	}
	return v2.NewTensor("", nil, narrowed).Data, nil
}

func exactInteger[From wideNumber, To arrayInteger](x From) (To, bool) {
	// Some processors saturate a float out of range, and the largest 64-bit
	// integers round back to that very float.
	if f, isFloat := any(x).(float64); isFloat && f >= 1<<63 {
		return 0, false
	}
	y := To(x)
	return y, From(y) == x && (y < 0) == (x < 0)
}

func overflowed[From wideNumber](x From, rounded float32) bool {
	return math.IsInf(float64(rounded), 0) && !math.IsInf(float64(x), 0)
}

func fromBF16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

// toBF16 rounds to nearest, ties to even.
func toBF16(x float32) uint16 {
	const quietNaN = 0x7fc0
	if math.IsNaN(float64(x)) {
		return quietNaN
	}
	bits := math.Float32bits(x)
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

// firstElementSize covers the first element of BYTES data and its length.
func firstElementSize(data []byte) int { return 4 + int(binary.LittleEndian.Uint32(data)) }

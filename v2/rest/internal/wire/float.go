package wire

import (
	"math"
	"strconv"

	"github.com/x448/float16"

	v2 "github.com/ortserve/ortserve/v2"
)

// quietNaN has the bits of NumPy's NaN, which those of math.NaN are not.
var quietNaN = math.Float64frombits(0x7ff8 << 48)

type floatFormat struct {
	precision int
	// minExponent is the power of two of the smallest subnormal number.
	minExponent int
	largest     float64
}

var floatFormats = map[v2.Datatype]floatFormat{
	v2.FP16: {11, -24, 65504},
	v2.BF16: {8, -133, 0x1.fep127},
	v2.FP32: {24, -149, math.MaxFloat32},
	v2.FP64: {53, -1074, math.MaxFloat64},
}

// round gives the format's nearest value, or false if f is too large. Going
// by way of float32 would round twice, and now and then differ from NumPy.
func (format floatFormat) round(f float64) (float64, bool) {
	_, exponent := math.Frexp(f)
	unit := max(exponent-format.precision, format.minExponent)
	rounded := math.Ldexp(math.RoundToEven(math.Ldexp(f, -unit)), unit)
	return rounded, math.Abs(rounded) <= format.largest
}

// floatBits encodes a value that datatype holds exactly.
func floatBits(datatype v2.Datatype, f float64) uint64 {
	switch datatype {
	case v2.FP16:
		return uint64(float16.Fromfloat32(float32(f)).Bits())
	case v2.BF16:
		return uint64(math.Float32bits(float32(f)) >> 16)
	case v2.FP32:
		return uint64(math.Float32bits(float32(f)))
	}
	return math.Float64bits(f)
}

// appendFloat writes the shortest text that reads back as f, and as a float
// rather than an integer. JSON has no number that is not finite, so NaN is
// null and the infinities are strings, which NumPy converts.
func appendFloat(dst []byte, f float64, bitSize int) []byte {
	switch magnitude := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, "null"...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case magnitude == doubleRoundingVictim:
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	case magnitude != 0 && (magnitude < 1e-5 || magnitude >= 1e16):
		return strconv.AppendFloat(dst, f, 'e', -1, bitSize)
	case f == math.Trunc(f):
		return append(strconv.AppendFloat(dst, f, 'f', -1, bitSize), ".0"...)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bitSize)
}

// doubleRoundingVictim is the float32 whose shortest text becomes its
// neighbour when read as Python and JavaScript do, by way of a float64.
const doubleRoundingVictim = float64(float32(7.038531e-26))

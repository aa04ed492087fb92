package script

import (
	"encoding/json"
	"math"
	"strconv"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// AppendJSON writes a value of the types of [v2.Parameters] as Python reads it
// back: 1.0 stays a float, and NaN and the infinities are bare words.
func AppendJSON(dst []byte, value any) []byte { return jsontree.Append(dst, value, appendOther) }

func appendOther(dst []byte, value any) []byte {
	switch v := value.(type) {
	case json.RawMessage:
		return append(dst, v...)
	case float64:
		return AppendFloat(dst, v)
	case v2.Parameters:
		return AppendJSON(dst, map[string]any(v))
	}
	text, err := json.Marshal(value) // A uint64, or a Go caller's own type.
	if err != nil {
		return append(dst, "null"...)
	}
	return append(dst, text...)
}

// AppendFloat always writes a point or an exponent, unless f is not finite.
func AppendFloat(dst []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case f == math.Trunc(f) && size < 1e16:
		return strconv.AppendFloat(dst, f, 'f', 1, 64)
	case size < 1e-4 || size >= 1e16:
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	default:
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	}
}

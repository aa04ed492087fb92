package script

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	v2 "github.com/ortserve/ortserve/v2"
)

// AppendJSON writes a value of the types of [v2.Parameters] as Python reads it
// back: 1.0 stays a float, and NaN and the infinities are bare words.
func AppendJSON(dst []byte, value any) []byte {
	switch v := value.(type) {
	case json.RawMessage:
		return append(dst, v...)
	case string:
		return AppendString(dst, v)
	case bool:
		return strconv.AppendBool(dst, v)
	case int64:
		return strconv.AppendInt(dst, v, 10)
	case uint64:
		return strconv.AppendUint(dst, v, 10)
	case float64:
		return AppendFloat(dst, v)
	case v2.Parameters:
		return AppendJSON(dst, map[string]any(v))
	case []any:
		dst = append(dst, '[')
		for i, item := range v {
			dst = AppendJSON(AppendComma(dst, i), item)
		}
		return append(dst, ']')
	case map[string]any:
		dst = append(dst, '{')
		for i, key := range slices.Sorted(maps.Keys(v)) {
			dst = append(AppendString(AppendComma(dst, i), key), ':')
			dst = AppendJSON(dst, v[key])
		}
		return append(dst, '}')
	default:
		// Nil, or a Go caller's own type.
		text, err := json.Marshal(v)
		if err != nil {
			return append(dst, "null"...)
		}
		return append(dst, text...)
	}
}

// AppendComma goes before each item of a list or an object.
func AppendComma(dst []byte, index int) []byte {
	if index == 0 {
		return dst
	}
	return append(dst, ',')
}

// AppendString replaces what is not UTF-8.
func AppendString(dst []byte, text string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for _, c := range []byte(strings.ToValidUTF8(text, "\uFFFD")) {
		switch {
		case c == '"', c == '\\':
			dst = append(dst, '\\', c)
		case c == '\n':
			dst = append(dst, '\\', 'n')
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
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

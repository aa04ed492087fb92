package jsontree

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Text is a tree's JSON, without spaces.
func Text(tree any) string { return string(Append(nil, tree, nil)) }

// Append writes a tree, or the like made of []any and maps, whose keys it sorts.
// other writes any other type, such as a float, which each reader spells in its own way.
func Append(dst []byte, value any, other func(dst []byte, value any) []byte) []byte {
	switch v := value.(type) {
	case nil:
		return append(dst, "null"...)
	case bool:
		return strconv.AppendBool(dst, v)
	case string:
		return AppendString(dst, v)
	case json.Number:
		return append(dst, v...)
	case int64:
		return strconv.AppendInt(dst, v, 10)
	case []any:
		return appendArray(dst, v, other)
	case Array:
		return appendArray(dst, v, other)
	case map[string]any:
		sorted := make(Object, 0, len(v))
		for key, member := range v {
			sorted = sorted.With(key, member)
		}
		slices.SortFunc(sorted, func(a, b Member) int { return strings.Compare(a.Key, b.Key) })
		return appendObject(dst, sorted, other)
	case Object:
		return appendObject(dst, v, other)
	}
	return other(dst, value)
}

func appendObject(dst []byte, members Object, other func([]byte, any) []byte) []byte {
	dst = append(dst, '{')
	for i, member := range members {
		dst = append(AppendString(AppendComma(dst, i), member.Key), ':')
		dst = Append(dst, member.Value, other)
	}
	return append(dst, '}')
}

func appendArray(dst []byte, items []any, other func([]byte, any) []byte) []byte {
	dst = append(dst, '[')
	for i, item := range items {
		dst = Append(AppendComma(dst, i), item, other)
	}
	return append(dst, ']')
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
	if !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, string(utf8.RuneError))
	}
	return AppendQuoted(dst, text)
}

// AppendQuoted writes valid UTF-8 as a JSON string. It escapes Unicode's three
// line breaks too, since some clients split an event stream at them.
func AppendQuoted[T string | []byte](dst []byte, text T) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(text); i++ {
		c, size := text[i], 1
		r := rune(c)
		switch {
		case c < ' ', c == '"', c == '\\':
		case c == 0xc2 && i+1 < len(text) && text[i+1] == 0x85:
			r, size = '\u0085', 2
		case c == 0xe2 && i+2 < len(text) && text[i+1] == 0x80 && text[i+2]&^1 == 0xa8:
			r, size = '\u2028'+rune(text[i+2]&1), 3
		default:
			continue
		}
		dst = append(dst, text[start:i]...)
		if short := strings.IndexRune("\"\\\n\r\t", r); short >= 0 {
			dst = append(dst, '\\', `"\nrt`[short])
		} else {
			dst = append(dst, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
		}
		start = i + size
		i = start - 1
	}
	return append(append(dst, text[start:]...), '"')
}

package wire

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	v2 "github.com/ortserve/ortserve/v2"
)

// AppendValue adds value's JSON to dst. Unlike encoding/json it keeps 1.0 a
// float, and has a spelling for NaN and the infinities.
func AppendValue(dst []byte, value any) ([]byte, error) {
	e := encoder{text: dst}
	e.value(value)
	return e.text, e.err
}

func (e *encoder) value(value any) {
	switch v := value.(type) {
	case nil:
		e.raw("null")
	case bool:
		e.text = strconv.AppendBool(e.text, v)
	case string:
		e.string(v)
	case int64:
		e.text = strconv.AppendInt(e.text, v, 10)
	case float32:
		e.text = appendFloat(e.text, float64(v), 32)
	case float64:
		e.text = appendFloat(e.text, v, 64)
	case []any:
		e.array(len(v), func(i int) { e.value(v[i]) })
	case map[string]any:
		e.object(v)
	case v2.Parameters:
		e.object(v)
	default:
		text, err := json.Marshal(v)
		e.fail(err)
		// Of Unicode's line breaks, encoding/json leaves this one bare.
		e.text = append(e.text, bytes.ReplaceAll(text, []byte("\u0085"), []byte(`\u0085`))...)
	}
}

func (e *encoder) raw(text string) { e.text = append(e.text, text...) }

func (e *encoder) string(text string) {
	if !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, string(utf8.RuneError))
	}
	e.text = appendQuoted(e.text, text)
}

func (e *encoder) array(length int, item func(i int)) {
	e.raw("[")
	for i := range length {
		if i > 0 {
			e.raw(",")
		}
		item(i)
	}
	e.raw("]")
}

func (e *encoder) object(members map[string]any) {
	e.raw("{")
	for i, key := range slices.Sorted(maps.Keys(members)) {
		if i > 0 {
			e.raw(",")
		}
		e.member(key, members[key])
	}
	e.raw("}")
}

func (e *encoder) member(key string, value any) {
	e.string(key)
	e.raw(":")
	e.value(value)
}

// appendQuoted writes valid UTF-8 as a JSON string. It escapes Unicode's three
// line breaks too, since some clients split an event stream at them.
func appendQuoted[T string | []byte](dst []byte, text T) []byte {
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
